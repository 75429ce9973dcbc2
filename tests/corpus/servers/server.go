// A line server with a goroutine for each connection: go-server MODE ADDRESS MS
package main

import (
	"bufio"
	"log"
	"net"
	"os"
	"runtime"
	"strings"
	"time"
)

var (
	mode   string
	length time.Duration
)

func compute() {
	for start := time.Now(); time.Since(start) < length; {
	}
}

func serve(peer net.Conn) {
	for lines := bufio.NewScanner(peer); lines.Scan(); {
		switch mode {
		case "healthy", "one-proc":
			compute()
		case "sleep":
			if lines.Text() == "slow" {
				time.Sleep(length)
			}
		case "unbuffered":
			for field := 0; field < 40; field++ {
				peer.Write([]byte("name=value;"))
			}
		}
		peer.Write([]byte("ok\n"))
	}
	if mode == "never-closes" {
		// The goroutine leaks, and its connection with it.
		<-make(chan bool)
	}
	peer.Close()
}

func main() {
	mode = os.Args[1]
	address, network := os.Args[2], "tcp"
	if strings.HasPrefix(address, "/") {
		network = "unix"
	}
	var err error
	if length, err = time.ParseDuration(os.Args[3] + "ms"); err != nil {
		log.Fatal(err)
	}
	if mode == "one-proc" {
		runtime.GOMAXPROCS(1)
	} else {
		runtime.GOMAXPROCS(4)
	}
	listener, err := net.Listen(network, address)
	for err == nil {
		var peer net.Conn
		if peer, err = listener.Accept(); err == nil {
			go serve(peer)
		}
	}
	log.Fatal(err)
}
