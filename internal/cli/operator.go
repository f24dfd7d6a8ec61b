package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
	"github.com/webhookgate/caddy-webhookgate/internal/history"
)

// operator is one run of a command that talks to a running Caddy.
type operator struct {
	cmd     *cobra.Command
	client  *admin.Client
	address string
	json    bool
	// filter collects the flags and the argument that choose gates and events. Each command makes
	// its request from the part that it has flags for.
	filter admin.Filter
}

// AdminResolver turns the --address flag, which may be empty, into arguments for net.Dial.
type AdminResolver func(flag string) (network, address string, err error)

// online gives cmd the common flags, and has it call run. An argument becomes the filter's ID.
func online(resolve AdminResolver, cmd *cobra.Command, run func(*operator) error) *operator {
	o := &operator{cmd: cmd}
	flags := cmd.Flags()
	flags.StringVar(&o.address, "address", "", "Address of Caddy's admin endpoint (default $CADDY_ADMIN, or localhost:2019)")
	flags.StringVar(&o.filter.Gate, "gate", "", "The gate's name")
	flags.BoolVar(&o.json, "json", false, "Print JSON")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if err := refuseEmpty(flags, args); err != nil {
			return err
		}
		if len(args) > 0 {
			o.filter.ID = args[0]
		}
		network, address, err := resolve(o.address)
		if err != nil {
			return misusef("--address: %w", err)
		}
		o.client, o.address = admin.NewClient(network, address), address
		return o.advise(run(o))
	}
	return o
}

// refuseEmpty refuses empty flags and arguments. An unset shell variable makes one, and an empty
// filter matches everything, so it would widen a drop.
func refuseEmpty(flags *pflag.FlagSet, args []string) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		if strings.TrimSpace(flag.Value.String()) == "" {
			err = misusef("--%s is empty", flag.Name)
		}
	})
	if len(args) > 0 && strings.TrimSpace(args[0]) == "" {
		err = misusef("the argument is empty")
	}
	return err
}

func (o *operator) tenantFlag() {
	o.cmd.Flags().StringVar(&o.filter.Tenant, "tenant", "", "The tenant's name")
}

func (o *operator) queueFlag() {
	o.cmd.Flags().StringVar(&o.filter.Queue, "queue", "", "The queue's name")
}

// listFilterFlags is for the commands that also find the events which only the history knows.
func (o *operator) listFilterFlags() {
	var names []string
	for _, state := range history.States {
		names = append(names, string(state))
	}
	o.filterFlags(strings.Join(names, ", ") + " or " + admin.Unknown + " (default all)")
}

// filterFlags adds the flags that choose events. states lists the values of --state for its help.
func (o *operator) filterFlags(states string) {
	o.queueFlag()
	o.tenantFlag()
	flags := o.cmd.Flags()
	flags.StringVar(&o.filter.State, "state", "", "One of "+states)
	flags.StringVar(&o.filter.Type, "type", "", "The event's type, in which * stands for any characters")
	flags.StringVar(&o.filter.Subject, "subject", "", "What the event is about, such as a customer's id")
	flags.StringVar(&o.filter.Since, "since", "", "Arrived since an age (90m, 3d), a UTC time (2026-03-14T09:30), yesterday or today")
	flags.StringVar(&o.filter.Until, "until", "", "Arrived before an age or a UTC time, given as for --since")
}

func call[R admin.Request, Result any](o *operator, op admin.Operation[R, Result], req R) (Result, error) {
	return op.Call(o.cmd.Context(), o.client, req)
}

// report runs op and prints its result.
func report[R admin.Request, Result any](o *operator, op admin.Operation[R, Result], req R, forPeople func(Result)) error {
	result, err := call(o, op, req)
	if err != nil {
		return err
	}
	return present(o, result, forPeople)
}

func present[Result any](o *operator, result Result, forPeople func(Result)) error {
	if !o.json {
		forPeople(result)
		return nil
	}
	return printJSON(o.cmd.OutOrStdout(), result)
}
