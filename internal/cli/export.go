package cli

import (
	"bufio"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
)

func exportCommand(resolve AdminResolver) *cobra.Command {
	o := online(resolve, &cobra.Command{
		Use:   "export",
		Short: "Writes the events that match as JSON Lines, oldest first, with the bodies that are kept",
		Long: `Writes the events that match as JSON Lines, oldest first, with the bodies that are kept.
A line has what "show --json" has. A body is in body if it is UTF-8, and otherwise in body_base64.`,
		Example: "  caddy webhook export --gate billing --since 7d > events.jsonl",
		Args:    cobra.NoArgs,
	}, (*operator).export)
	o.listFilterFlags()
	return o.cmd
}

func (o *operator) export() error {
	out, m := bufio.NewWriter(o.cmd.OutOrStdout()), newMeter(o.cmd.ErrOrStderr())
	if isTerminal(o.cmd.OutOrStdout()) {
		// The lines are progress enough, and the meter would get in among them.
		m = newMeter(io.Discard)
	}
	defer m.clear()
	for req, written := (admin.ExportRequest{Filter: o.filter}), 0; ; {
		page, err := o.client.ExportLines(o.cmd.Context(), req)
		if err != nil && req.Cursor != "" {
			return fmt.Errorf("the export is not complete, and ends after %s: %w", counted(written, "event"), err)
		} else if err != nil {
			return err
		}
		for _, event := range page.Events {
			if err := printEncoded(out, withoutHTMLEscapes(string(event))+"\n"); err != nil {
				return err
			}
		}
		if err := out.Flush(); err != nil || page.Next == "" {
			return err
		}
		req.Cursor, written = page.Next, written+len(page.Events)
		m.show(func() string { return "Exporting: " + counted(written, "event") })
	}
}
