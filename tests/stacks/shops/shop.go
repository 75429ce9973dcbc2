// See shop.c. Go takes a sleep off its thread, so only the mix is here.
package main

import (
	"fmt"
	"net"
)

var kept uint64

// Small enough to be inlined.
func stir(seed uint64, rounds int) uint64 {
	for i := 0; i < rounds; i++ {
		seed = seed*seed + 1
	}
	return seed
}

//go:noinline
func render_page() { kept = stir(kept, 600000) }

//go:noinline
func parse_order() { kept = stir(kept, 300000) }

//go:noinline
func write_audit() { kept = stir(kept, 100000) }

func handle(client net.Conn) {
	defer client.Close()
	for request := make([]byte, 64); ; client.Write([]byte("ok\n")) {
		if _, failure := client.Read(request); failure != nil {
			return
		}
		render_page()
		parse_order()
		write_audit()
	}
}

func main() {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	fmt.Printf("ready\n%d\n", listener.Addr().(*net.TCPAddr).Port)
	for {
		client, _ := listener.Accept()
		go handle(client)
	}
}
