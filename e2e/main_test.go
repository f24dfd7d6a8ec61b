// Package e2e tests the gate from outside: a real Caddy, real stores and real
// sockets, driven only through what a user can reach.
package e2e

import (
	"testing"

	"github.com/webhookgate/caddy-webhookgate/internal/testrig"
)

func TestMain(m *testing.M) { testrig.RunWaitingTests(m) }
