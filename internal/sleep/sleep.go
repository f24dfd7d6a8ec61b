// Package sleep has the pause of a loop that must end promptly when it is told to stop.
package sleep

import "time"

// For reports false if stop was closed before the time was over.
func For(d time.Duration, stop <-chan struct{}) bool {
	select {
	case <-stop:
		return false
	case <-time.After(d):
		return true
	}
}
