package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
	"github.com/webhookgate/caddy-webhookgate/internal/backup"
	"github.com/webhookgate/caddy-webhookgate/internal/problem"
)

func backupCommand(resolve AdminResolver) *cobra.Command {
	return fileCommand(resolve, &cobra.Command{
		Use:   "backup FILE",
		Short: "Saves all ids, events, pauses and history to one file",
		Long: `Saves all ids, events, pauses and history to one file, while the gates go on working.
The file has bodies and headers as they were sent, so only its owner can read it.`,
		Example: "  caddy webhook backup /var/backups/webhooks.backup",
	}, (*operator).backup)
}

func restoreCommand(resolve AdminResolver) *cobra.Command {
	var skipDelivered bool
	cmd := fileCommand(resolve, &cobra.Command{
		Use:   "restore FILE",
		Short: "Merges a backup, or an old embedded file, into the running store",
		Long: `Merges a backup, or an embedded file that is no longer in use, into the running store.
It skips events whose ids the store already has, and pauses each queue that gains events.
It is safe to interrupt and to repeat.`,
		Example: "  caddy webhook restore /var/backups/webhooks.backup",
	}, func(o *operator, path string) error { return o.restore(path, skipDelivered) })
	cmd.Flags().BoolVar(&skipDelivered, "skip-delivered", false, "Leave out the events that keep_delivered has kept, but not their ids or history")
	return cmd
}

// fileCommand makes a command that works on the whole store and one file.
func fileCommand(resolve AdminResolver, cmd *cobra.Command, run func(o *operator, path string) error) *cobra.Command {
	cmd.Args = oneArgument("the file's name")
	online(resolve, cmd, func(o *operator) error {
		switch {
		case o.filter.Gate != "":
			return misusef("%s covers all gates; leave out --gate", cmd.Name())
		case cmd.Flags().Arg(0) == "-":
			return misusef("%s needs a file, so that it can be checked as a whole", cmd.Name())
		}
		return run(o, cmd.Flags().Arg(0))
	})
	cmd.Flags().Lookup("gate").Hidden = true
	return cmd
}

func (o *operator) backup(path string) error {
	// An interrupted backup must still get to remove its partial file.
	ctx, stop := signal.NotifyContext(o.cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	stream, err := o.client.Backup(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	m := newMeter(o.cmd.ErrOrStderr())
	saved, err := backup.Save(path, stream, func(c backup.Contents) {
		m.show(func() string { return "Saving: " + eventsAndIDs(c.Events, c.IDs) })
	})
	if m.clear(); ctx.Err() != nil && err != nil {
		return errors.New("no backup was saved: interrupted")
	} else if err != nil {
		return fmt.Errorf("no backup was saved: %w", err)
	}
	err = present(o, saved, func(backup.Contents) {
		o.say("Saved %s to %s.", eventsAndIDs(saved.Events, saved.IDs), path)
		o.printDamage(saved)
	})
	return errors.Join(err, damageError(saved))
}

// restoreResult is what restore prints.
type restoreResult struct {
	admin.Restored
	File backup.Contents `json:"file"`
	// Full has the queues that are now at their max_size or beyond it, which a restore does not stop at.
	Full []problem.Problem `json:"full,omitempty"`
}

func (o *operator) restore(path string, skipDelivered bool) error {
	file, err := backup.Open(path)
	if err != nil {
		return fmt.Errorf("nothing was restored: %w", err)
	}
	defer file.Close()
	if skipDelivered {
		file.SkipDelivered()
	}
	m := newMeter(o.cmd.ErrOrStderr())
	var result restoreResult
	result.File, err = file.Check(func(c backup.Contents) {
		m.show(func() string { return "Checking: " + eventsAndIDs(c.Events, c.IDs) })
	})
	if m.clear(); err != nil {
		return fmt.Errorf("nothing was restored from %s: %w", path, err)
	}
	result.Restored, err = o.client.Restore(o.cmd.Context(), file, func(r admin.Restored) {
		m.show(func() string {
			return fmt.Sprintf("Restoring: %s, of %s", eventsAndIDs(r.Events+r.Known+r.Expired, r.IDs), eventsAndIDs(result.File.Events, result.File.IDs))
		})
	})
	if m.clear(); err != nil {
		o.note("The restore is not complete, and may have paused queues. It is safe to run again.")
		return err
	}
	status, err := admin.OpStatus.Call(o.cmd.Context(), o.client, admin.StatusRequest{})
	if err != nil {
		o.note("The restore is complete. See `caddy webhook status` for whether it has filled a queue.")
	}
	result.Full = slices.DeleteFunc(status.Problems, func(p problem.Problem) bool { return p.Code != problem.QueueFull })
	return errors.Join(present(o, result, o.printRestored), damageError(result.File))
}

func (o *operator) printRestored(r restoreResult) {
	o.say("Restored %s into %s.", eventsAndIDs(r.Events, r.IDs), r.Store)
	if r.Known > 0 {
		o.say("Skipped %s that the store already has or remembers.", counted(r.Known, "event"))
	}
	if r.Expired > 0 {
		o.say("Skipped %s whose keep_delivered is over.", counted(r.Expired, "delivered event"))
	}
	o.printDamage(r.File)
	for _, full := range r.Full {
		o.say("%s A restore leaves out nothing for that limit. %s", full.Text, full.Advice)
	}
	if len(r.Paused) == 0 {
		return
	}
	o.say("These queues are paused. Their receivers may already have had some of the events, so see `caddy webhook events`, and then run:")
	address := ""
	if o.cmd.Flags().Changed("address") {
		address = " --address " + shellWord(o.cmd.Flag("address").Value.String())
	}
	for _, q := range r.Paused {
		o.say("  caddy webhook resume%s --gate %s --queue %s", address, shellWord(q.Gate), shellWord(q.Queue))
	}
}

func eventsAndIDs(events, ids int) string {
	return counted(events, "event") + " and " + counted(ids, "id")
}

func (o *operator) printDamage(c backup.Contents) {
	if c.Damaged == 0 {
		return
	}
	rows := [][]string{{"DAMAGED EVENT", "GATE", "TENANT", "RESULT"}}
	for _, d := range c.Damage {
		result := "kept as a dead letter, without its attempts"
		if d.Lost {
			result = "left out; have the sender redeliver it"
		}
		rows = append(rows, []string{d.ID, d.Gate, d.Tenant, result})
	}
	o.table(rows)
	if rest := c.Damaged - len(c.Damage); rest > 0 {
		o.say("and %d more", rest)
	}
}

// damageError makes a scheduled job notice damage, although all else was done.
func damageError(c backup.Contents) error {
	if c.Damaged == 0 {
		return nil
	}
	return fmt.Errorf("everything was copied except for the damage to %s", counted(c.Damaged, "event"))
}
