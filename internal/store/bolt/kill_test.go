package bolt

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/webhookgate/caddy-webhookgate/internal/store"
)

const victimVariable = "WEBHOOK_GATE_TEST_VICTIM"

func bodyOf(id string) []byte { return bytes.Repeat([]byte(id), 3000) }

// beVictim shrinks and scrubs without end, and prints the id of each event once it is stored.
func beVictim(t *testing.T, path string) {
	r := &diskRig{t: t}
	r.open(path)
	go func() {
		for {
			for _, tidy := range []func() error{r.shrink, r.Scrub} {
				if err := tidy(); err != nil {
					fmt.Println(err)
				}
			}
		}
	}()
	for i := 0; !t.Failed(); i++ {
		id := fmt.Sprint(os.Getpid(), "-", i)
		r.put(id, bodyOf(id))
		fmt.Println(id)
		r.put("passing"+id, bodyOf(id))
		r.finish("passing" + id)
	}
}

func TestKillDuringShrinkingOrScrubbingLosesNothing(t *testing.T) {
	if path := os.Getenv(victimVariable); path != "" {
		beVictim(t, path)
		return
	}
	t.Parallel()
	path, random := filepath.Join(t.TempDir(), FileName), rand.New(rand.NewPCG(3, 4))
	var acknowledged []string
	rounds := 15
	if testing.Short() {
		rounds = 4
	}
	for round := range rounds {
		victim := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		victim.Env = append(os.Environ(), victimVariable+"="+path)
		output, err := victim.StdoutPipe()
		must(t, err)
		must(t, victim.Start())
		lines, enough := bufio.NewScanner(output), len(acknowledged)+3+random.IntN(10)
		for lines.Scan() {
			if acknowledged = append(acknowledged, lines.Text()); len(acknowledged) == enough {
				time.Sleep(time.Duration(random.IntN(5000)) * time.Microsecond)
				must(t, victim.Process.Kill())
			}
		}
		if victim.Wait() == nil || len(acknowledged) < enough {
			t.Fatalf("round %d ended by itself: %q", round, acknowledged)
		}

		r := &diskRig{t: t}
		r.open(path)
		for _, id := range acknowledged {
			entries, err := r.Gate("gate").Find(store.Key{ID: id})
			if err != nil {
				t.Fatalf("round %d, %s: %v", round, strconv.Quote(id), err)
			}
			if request, err := r.Gate("gate").ReadRequest(entries[0].Seq, nil); !bytes.Contains(request, bodyOf(id)) {
				t.Fatalf("round %d: the body of %s is not whole: %v", round, id, err)
			}
		}
		if files := r.folder(); len(files) != 1 {
			t.Errorf("round %d left %d files", round, len(files))
		}
		must(t, r.Close())
	}
}
