// Answers each request with two bytes.
package main

import (
	"log"
	"net/http"
	"os"
	"time"
)

func main() {
	http.HandleFunc("/", func(reply http.ResponseWriter, request *http.Request) {
		reply.Write([]byte("ok"))
	})
	server := http.Server{Addr: "127.0.0.1:" + os.Args[1], ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}
