//go:build !linux

package deliver

import "syscall"

// lingerNow does nothing here, since only Linux is asked what a socket has yet to send.
func lingerNow(syscall.Conn) {}
