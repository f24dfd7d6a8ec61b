package deliver

import (
	"sync/atomic"
	"time"
)

const lingerPoll = 50 * time.Millisecond

// lingering counts the sockets that [Linger] is keeping open.
var lingering atomic.Int64

// AwaitLingering is for a process that is about to exit, which would close the sockets that [Linger] keeps
// open. It waits for them for at most [UploadPatience].
func AwaitLingering() {
	for began := time.Now(); lingering.Load() > 0 && time.Since(began) < UploadPatience; {
		time.Sleep(lingerPoll)
	}
}
