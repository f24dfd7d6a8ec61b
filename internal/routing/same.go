package routing

import (
	"bytes"
	"fmt"
	"regexp"
)

// SameConfig reports whether two handlers' JSON differs in nothing but the generated names of route groups.
func SameConfig(a, b []byte) bool { return bytes.Equal(renumberGroups(a), renumberGroups(b)) }

var generatedGroup = regexp.MustCompile(`"group":"group\d+"`)

// renumberGroups numbers a config's route groups from zero. The Caddyfile numbers them across the
// whole file, so two imports of a snippet with `handle` or `rewrite` in `deliver` differ by that.
func renumberGroups(config []byte) []byte {
	numbers := map[string]int{}
	return generatedGroup.ReplaceAllFunc(config, func(group []byte) []byte {
		if _, seen := numbers[string(group)]; !seen {
			numbers[string(group)] = len(numbers)
		}
		return fmt.Appendf(nil, `"group":%d`, numbers[string(group)])
	})
}
