// A static control plane on cilium/ebpf. It prints what it sees at each step, and must print the
// same on the kernel and under the broker.
//
//	client OBJECT INTERFACE PEER-INTERFACE BPFFS
package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/perf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

const patience = 30 * time.Second

type objects struct {
	First      *ebpf.Program  `ebpf:"first"`
	Second     *ebpf.Program  `ebpf:"second"`
	LastLength *ebpf.Map      `ebpf:"last_length"`
	Ring       *ebpf.Map      `ebpf:"ring"`
	Samples    *ebpf.Map      `ebpf:"samples"`
	Packets    *ebpf.Variable `ebpf:"packets"`
}

type client struct {
	objects
	ring    *ringbuf.Reader
	samples *perf.Reader
	peer    *net.Interface
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func load(path string, peer *net.Interface) *client {
	spec := must(ebpf.LoadCollectionSpec(path))
	check(spec.Variables["first_generation"].Set(uint32(7)))
	c := &client{peer: peer}
	check(spec.LoadAndAssign(&c.objects, nil))
	c.ring = must(ringbuf.NewReader(c.Ring))
	c.samples = must(perf.NewReader(c.Samples, os.Getpagesize()))
	return c
}

func (c *client) send(length int) {
	socket := must(unix.Socket(unix.AF_PACKET, unix.SOCK_RAW, 0))
	defer unix.Close(socket)
	frame := make([]byte, length)
	binary.BigEndian.PutUint16(frame[12:], 0x88b5)
	check(unix.Sendto(socket, frame, 0, &unix.SockaddrLinklayer{Ifindex: c.peer.Index}))
}

func describe(event []byte) string {
	order := binary.NativeEndian
	return fmt.Sprintf("generation %d, length %d", order.Uint32(event), order.Uint32(event[4:]))
}

func (c *client) sendAndReport(length int) {
	c.send(length)
	c.ring.SetDeadline(time.Now().Add(patience))
	fmt.Println("ring buffer:", describe(must(c.ring.Read()).RawSample))
	c.samples.SetDeadline(time.Now().Add(patience))
	fmt.Println("perf buffer:", describe(must(c.samples.Read()).RawSample))
	var packets uint64
	check(c.Packets.Get(&packets))
	fmt.Println("global variable:", packets)
}

func (c *client) reopenMap(path string) {
	check(c.LastLength.Pin(path))
	reopened := must(ebpf.LoadPinnedMap(path, nil))
	var length uint32
	check(reopened.Lookup(uint32(8), &length))
	fmt.Println("pinned map:", must(reopened.Info()).Name, reopened.Type(), length)
}

func (c *client) reopenProgram(path string) *ebpf.Program {
	check(c.First.Pin(path))
	reopened := must(ebpf.LoadPinnedProgram(path, nil))
	fmt.Println("pinned program:", must(reopened.Info()).Name, reopened.Type())
	return reopened
}

func reopenLink(attached link.Link, path string) link.Link {
	before := must(attached.Info())
	check(attached.Pin(path))
	check(attached.Close())
	reopened := must(link.LoadPinnedLink(path, nil))
	after := must(reopened.Info())
	fmt.Println("pinned link is the same:", before.ID == after.ID && before.Program == after.Program)
	return reopened
}

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: client OBJECT INTERFACE PEER-INTERFACE BPFFS")
	}
	c := load(os.Args[1], must(net.InterfaceByName(os.Args[3])))
	options := link.XDPOptions{Program: c.First, Interface: must(net.InterfaceByName(os.Args[2])).Index}
	bpffs := os.Args[4]

	attached := must(link.AttachXDP(options))
	c.sendAndReport(64)
	_, err := link.AttachXDP(options)
	fmt.Println("a second link is refused:", errors.Is(err, unix.EBUSY))

	check(attached.Update(c.Second))
	c.sendAndReport(100)

	c.reopenMap(filepath.Join(bpffs, "map"))
	program := c.reopenProgram(filepath.Join(bpffs, "program"))
	attached = reopenLink(attached, filepath.Join(bpffs, "link"))
	check(attached.Update(program))
	c.sendAndReport(1000)

	check(attached.Detach())
	fmt.Println("detached from interface", must(attached.Info()).XDP().Ifindex)
}
