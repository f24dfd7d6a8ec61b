//go:build !linux

package deliver

import "net"

// Linger does nothing here, since only Linux is asked what a socket has yet to send.
func Linger(net.Conn) {}
