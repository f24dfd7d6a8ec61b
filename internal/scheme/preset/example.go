package preset

import (
	"fmt"
	"strings"

	"github.com/webhookgate/caddy-webhookgate/internal/scheme"
)

// caddyfile returns a block for a site that loads once its variables are set. It
// has every option that the preset requires, and a queue if the sender may not retry, unless its
// note warns against one.
func (s sender) caddyfile(e *scheme.Engine) string {
	variable := func(suffix string) string {
		return "{env." + strings.ToUpper(strings.ReplaceAll(s.Name+"_"+suffix, "-", "_")) + "}"
	}
	directive := "webhook_gate " + s.Name
	switch {
	case e.Published() != nil, e.JudgesPeer():
	case e.SharedSecret():
		directive += " " + variable("secret")
	default:
		directive += " " + variable("public_key")
	}
	var options []string
	if s.ID == nil {
		options = append(options, "id json id # where your events have their id")
	}
	for _, setting := range e.Scheme().AllSettings() {
		if setting.Example != "" {
			options = append(options, setting.Name+" "+setting.Example+" # "+setting.Meaning)
		} else if setting.Need != scheme.Optional {
			options = append(options, setting.Name+" "+variable(setting.Name)+" # "+setting.Meaning)
		}
	}
	const deliver = "deliver localhost:8080"
	if caveat := e.RetryCaveat(); caveat == "" || strings.Contains(s.note, "do not queue") {
		options = append(options, deliver)
	} else {
		options = append(options, "# "+caveat, "# Deliver without a queue only if the sender needs your app's reply.", "queue {", "\t"+deliver, "}")
	}
	block := strings.ReplaceAll(strings.Join(options, "\n\t\t"), "`", "")
	return fmt.Sprintf("handle /hooks/%s {\n\t%s {\n\t\t%s\n\t}\n}\n", s.Name, directive, block)
}
