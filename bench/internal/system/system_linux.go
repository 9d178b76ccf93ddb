package system

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Isolate makes cmd start in a network namespace of its own.
func Isolate(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, Pdeathsig: unix.SIGTERM}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return nil
}

// RaiseLoopback prepares the namespace that Isolate made. It fails if the
// process can reach anything else.
func RaiseLoopback() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp {
			return fmt.Errorf("the interface %s is up", i.Name)
		}
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	req, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	req.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, req)
}

// OwnGroup makes cancelling cmd also end the processes that it started.
func OwnGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
}

// PeakMemory returns the most bytes that this process has had resident. Unlike
// getrusage's figure, it does not start from the parent's.
func PeakMemory() int64 {
	var kib int64
	_, _ = fmt.Sscan(procField("/proc/self/status", "VmHWM"), &kib) // 0 stands for unknown
	return kib << 10
}

// PeakMemoryOf is like PeakMemory, for the largest process of a finished command.
func PeakMemoryOf(state *os.ProcessState) int64 {
	return state.SysUsage().(*syscall.Rusage).Maxrss << 10
}

// Prefault touches n bytes of memory and frees them. A virtual machine may hand
// idle memory back to its host, and the first program to touch it again would
// pay for that.
func Prefault(n int64) error {
	memory, err := unix.Mmap(-1, 0, int(n), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	err = unix.Madvise(memory, unix.MADV_HUGEPAGE)
	if errors.Is(err, unix.EINVAL) { // a kernel without huge pages
		err = nil
	}
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	return errors.Join(err, unix.Munmap(memory))
}

// Hardware describes the processor and memory.
func Hardware() string {
	var kib int64
	_, _ = fmt.Sscan(procField("/proc/meminfo", "MemTotal"), &kib)
	return fmt.Sprintf("%s, %.0f GiB", procField("/proc/cpuinfo", "model name"), float64(kib)/(1<<20))
}

func procField(file, name string) string {
	text, _ := os.ReadFile(file) // an unreadable file has no fields
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
