package intake

import (
	"strings"
	"testing"
)

func TestTypesMatchWholeNamesAndWhatCannotBeRead(t *testing.T) {
	types := TypesMatching([]string{"invoice.*", "charge.refunded", "*/create", "a+b(c)?"})
	for names, want := range map[string]bool{
		"invoice.paid": true, "invoice.": true, "charge.refunded": true, "orders/create": true, "a+b(c)?": true,
		"invoice": false, "invoiceXpaid": false, "charge.refunded.v2": false, "my.charge.refunded": false, "Invoice.paid": false, "aab": false,
		"": true, "ping,invoice.paid": true, "ping,": true, "ping,pong": false,
	} {
		event, items := new(Event), strings.Split(names, ",")
		event.Type, event.OtherTypes = items[0], items[1:]
		if types.want(event) != want || !(Types{}).want(event) {
			t.Errorf("%q: want %v", names, want)
		}
	}
}

func TestPatternsInAnotherSyntaxAreRefused(t *testing.T) {
	for _, pattern := range []string{
		"", "invoice.*,", "push,issues", "charge.refunded;", "push|issues", `["invoice.paid",`, "'invoice.*'", "“invoice.*”", "‘push’",
		"invoice.* charge.refunded", "orders/create orders/paid", "invoice.{paid", "{env.TYPES}", `invoice\..*`, "^push", "push$",
		"!invoice.voided", "charge.refunded#", "invoice.*\u200b", "Push\u00a0Hook", "push ", " push", "push\r",
	} {
		if CheckTypes([]string{"ping", pattern}) == nil {
			t.Errorf("%q is accepted", pattern)
		}
	}
}

func TestPatternsForSendersOwnTypesAreAccepted(t *testing.T) {
	if err := CheckTypes([]string{
		"*", "invoice.*", "*/create", "Merge Request Hook", "* Hook", "repo:push", "PAYMENT.CAPTURE.COMPLETED", "$pageview", "#Microsoft.Graph.Message",
		"https://schemas.openid.net/secevent/risc/event-type/account-disabled", "Customer's order (new)", "Zahlung bestätigt", "v1.0 released",
	}); err != nil {
		t.Error(err)
	}
}
