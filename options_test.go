package webhookgate

import (
	"reflect"
	"strings"
	"testing"
)

func TestAProgramThatImportsTheModuleCanNameEveryConfigType(t *testing.T) {
	named := map[reflect.Type]bool{}
	for _, alias := range []any{
		Scheme{}, Algorithm(""), Encoding(""), Part{}, Signature{}, PlainHandshake{}, Timestamp{}, JWT{}, TimeFormat(""),
		IDRule{}, Source{}, Subject{}, Signing{}, Durability{},
	} {
		named[reflect.TypeOf(alias)] = true
	}
	module, seen := reflect.TypeFor[Handler]().PkgPath(), map[reflect.Type]bool{}
	var check func(path string, of reflect.Type)
	check = func(path string, of reflect.Type) {
		if seen[of] {
			return
		}
		seen[of] = true
		if strings.HasPrefix(of.PkgPath(), module+"/internal/") && !named[of] {
			t.Errorf("%s is a %v, which needs an alias in options.go", path, of)
		}
		switch kind := of.Kind(); {
		case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map:
			check(path, of.Elem())
		case kind == reflect.Struct && strings.HasPrefix(of.PkgPath(), module):
			for field := range of.Fields() {
				if field.IsExported() {
					check(path+"."+field.Name, field.Type)
				}
			}
		}
	}
	for _, config := range []any{Handler{}, new(App), new(Console), new(Ready), new(Drain)} {
		check(reflect.TypeOf(config).String(), reflect.TypeOf(config))
	}
}
