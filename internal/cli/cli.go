// Package cli implements the commands under "caddy webhook".
//
// Some work alone, on files and secrets: secret, schemes, send and verify. The others turn their
// flags into a request of package admin, send it to a running Caddy and print the result, so they
// decide nothing that the console would have to decide again. What they need of Caddy itself comes
// through [Host].
//
// Answers go to standard output, and notes and errors to standard error. Senders choose much of
// what is printed, so it is escaped before it can reach a terminal.
//
// A command's RunE returns nil for success, [errNegative] or any other error
// for a negative answer, and [misuse] for a command line that cannot work.
// [Register] turns these into the exit codes 0, 1 and 2.
package cli

import (
	"github.com/spf13/cobra"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
)

// Gate is what the offline commands need of a configured gate.
type Gate struct {
	Engine    *scheme.Engine
	Keys      []scheme.Key
	PublicURL string
}

// Host supplies what only Caddy can do.
type Host struct {
	// LoadGate reads a gate from a config file without starting it.
	LoadGate     func(configFile, gateName, tenant string) (Gate, error)
	ResolveAdmin AdminResolver
}

// Register adds the commands to parent, which is "caddy webhook".
func Register(parent *cobra.Command, host Host) {
	resolve := host.ResolveAdmin
	parent.AddCommand(
		secretCommand(),
		sendCommand(host),
		verifyCommand(host),
		schemesCommand(),
		statusCommand(resolve), eventsCommand(resolve), showCommand(resolve),
		replayCommand(resolve), dropCommand(resolve), buryCommand(resolve), forgetCommand(resolve), pauseCommand(resolve), resumeCommand(resolve),
		eraseCommand(resolve), dismissCommand(resolve), rejectionsCommand(resolve), captureCommand(resolve),
		backupCommand(resolve), restoreCommand(resolve), exportCommand(resolve),
	)
	// This must come last: it wraps the commands added so far.
	setExitCodes(parent)
}
