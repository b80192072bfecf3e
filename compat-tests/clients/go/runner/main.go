// Loads objects with cilium/ebpf, pins their programs, and prints what each makes of some frames.
//
//	runner BPFFS OBJECT... <FRAMES-IN-HEX
package main

import (
	"encoding/hex"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func main() {
	frames := strings.Fields(string(must(io.ReadAll(os.Stdin))))
	for index, path := range os.Args[2:] {
		collection := must(ebpf.LoadCollection(path))
		for _, name := range slices.Sorted(maps.Keys(collection.Programs)) {
			program := collection.Programs[name]
			must(0, program.Pin(filepath.Join(os.Args[1], fmt.Sprint(name, index))))
			for _, frame := range frames {
				verdict, after, err := program.Test(must(hex.DecodeString(frame)))
				fmt.Printf("%s: %d %x\n", name, must(verdict, err), after)
			}
		}
		collection.Close()
	}
}
