package cli

import (
	"github.com/spf13/cobra"

	"github.com/webhookgate/caddy-webhookgate/internal/admin"
)

func dismissCommand(resolve AdminResolver) *cobra.Command {
	o := online(resolve, &cobra.Command{
		Use:     "dismiss store_reset",
		Short:   "Ends the problem store_reset on all nodes, once you have dealt with the loss",
		Example: "  caddy webhook dismiss store_reset",
		Args:    oneArgument("the problem's code"),
	}, func(o *operator) error {
		if o.filter.Gate != "" {
			return misusef("dismiss covers all gates; leave out --gate")
		}
		return report(o, admin.OpDismiss, admin.DismissRequest{Problem: o.cmd.Flags().Arg(0)}, func(dismissed admin.Dismissed) {
			o.say("Dismissed %s. It shows again if the store loses more data.", dismissed.Problem)
		})
	})
	o.cmd.Flags().Lookup("gate").Hidden = true
	return o.cmd
}
