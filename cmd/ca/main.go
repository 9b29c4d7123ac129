// Command ca is the certificate authority, and the commands that run it.
package main

import (
	"os"
	"runtime"

	"github.com/autosignca/autosign-ca/internal/cli/cacli"
	"github.com/autosignca/autosign-ca/internal/cli/ui"
)

// headroom is never touched, but the collector counts it as live, and so lets that much more
// garbage gather. With a heap of a few MiB it would otherwise run after every few requests.
// A higher GOGC would do the same, but would also multiply a large heap.
const headroom = 16 << 20

func main() {
	ballast := make([]byte, headroom)
	code := cacli.Run(ui.System("ca"), os.Args[1:])
	runtime.KeepAlive(ballast)
	os.Exit(code)
}
