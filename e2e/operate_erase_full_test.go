package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func TestOneEraseIsEnoughOnARedisThatIsTooFullForHistory(t *testing.T) {
	t.Parallel()
	store := testrig.RedisStore(t)
	o := startOperated(t, store, testrig.Route("/inline", testrig.Standard, "name inline", "subject json customer"))
	client := store.Redis.Client()
	failOn(t, client.Set(t.Context(), "ballast", strings.Repeat("x", 20<<20), 0).Err())
	used := mustSucceed(strconv.Atoi(mustSucceed(client.InfoMap(t.Context(), "memory").Result())["Memory"]["used_memory"]))
	failOn(t, client.ConfigSet(t.Context(), "maxmemory", strconv.Itoa(used+used/16)).Err())
	testrig.Expect(t, o.about("/inline", "cus_erika", "erased"), http.StatusOK, "delivered")
	o.run(0, "erase", "--subject", "cus_erika")

	failOn(t, client.Del(t.Context(), "ballast").Err())
	testrig.Expect(t, o.about("/inline", "cus_other", "later"), http.StatusOK, "delivered")
	testrig.Eventually(t, "history to be written again", func() bool { return strings.Contains(o.stored(), "cus_other") })
	if strings.Contains(o.stored(), "cus_erika") {
		t.Error("a summary that was held back has brought the subject back")
	}
}
