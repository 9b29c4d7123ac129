//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// ca returns one of our commands on a data folder.
func (b *bench) ca(ctx context.Context, dir string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, filepath.Join(b.bin, "ca"), append([]string{"--dir", dir}, args...)...)
}

// A server is a running `ca serve`.
type server struct {
	cmd          *exec.Cmd
	dir, address string
	// startup runs from exec to the first answer over TLS.
	startup time.Duration
}

// serve starts our CA as a site would run it: with metrics, and a log line for each certificate.
func (b *bench) serve(ctx context.Context, dir string) (*server, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &server{dir: dir, address: free.Addr().String()}
	logFile, err := os.CreateTemp(b.scratch, "log")
	if err := errors.Join(err, free.Close()); err != nil {
		return nil, err
	}
	defer logFile.Close()
	s.cmd = b.ca(ctx, dir, "serve", "--listen", s.address, "--metrics-listen", "127.0.0.1:0")
	s.cmd.Stderr = logFile
	start := time.Now()
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	for ; time.Since(start) < time.Minute && ctx.Err() == nil; time.Sleep(time.Millisecond / 2) {
		if _, err := get(ctx, s.address, "certificate/ca"); err == nil {
			s.startup = time.Since(start)
			return s, nil
		}
	}
	s.stop()
	said, _ := os.ReadFile(logFile.Name())
	return nil, fmt.Errorf("the CA did not start: %s", said)
}

func (s *server) stop() {
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	_ = s.cmd.Wait()
}

// cpuTime is what a process has used so far, in user and kernel mode.
func cpuTime(pid int) (used time.Duration, err error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	for _, field := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')'):]))[12:14] {
		ticks, err := strconv.Atoi(field)
		if err != nil {
			return 0, err
		}
		used += time.Duration(ticks) * 10 * time.Millisecond
	}
	return used, nil
}

// watchMemory samples a process's anonymous memory, which is its heap and its stacks but
// not the store's pages in the kernel's cache. The result stops that, and gives the most in MiB.
func watchMemory(pid int) (peak func() float64) {
	stop, result := make(chan struct{}), make(chan float64)
	go func() {
		for most := 0; ; {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			_, line, _ := strings.Cut(string(status), "RssAnon:")
			kib := 0
			_, _ = fmt.Sscan(line, &kib) // a process that has ended has none
			most = max(most, kib)
			select {
			case <-time.After(10 * time.Millisecond):
			case <-stop:
				result <- float64(most) / 1024
				return
			}
		}
	}()
	return func() float64 {
		close(stop)
		return <-result
	}
}

// A ran is a command that succeeded.
type ran struct {
	took time.Duration
	// lines counts its standard output.
	lines lineCounter
	mib   float64
}

type lineCounter int

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte("\n")))
	return len(p), nil
}

// timed runs a command from exec to exit.
func timed(cmd *exec.Cmd) (r ran, err error) {
	var stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &r.lines, &stderr
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return r, err
	}
	peak := watchMemory(cmd.Process.Pid)
	if err = cmd.Wait(); err != nil {
		err = fmt.Errorf("%.200s: %w: %s", cmd, err, &stderr)
	}
	r.took = time.Since(start)
	r.mib = peak()
	return r, err
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
