package admin

import (
	"slices"
	"strings"
)

// configured returns the named gate, or all when name is empty, without asking the store.
func (s *Service) configured(name string) []Gate {
	gates := slices.DeleteFunc(slices.Clone(s.Gates), func(g Gate) bool { return name != "" && g.Name != name })
	slices.SortFunc(gates, func(a, b Gate) int { return strings.Compare(a.Name, b.Name) })
	return gates
}

// configuredGate returns nil unless the configuration has the gate.
func (s *Service) configuredGate(name string) *Gate {
	if i := slices.IndexFunc(s.Gates, func(g Gate) bool { return g.Name == name }); i >= 0 {
		return &s.Gates[i]
	}
	return nil
}

// configuredQueues returns the queues that the configuration gives a gate.
func (s *Service) configuredQueues(gate string) []Queue {
	if g := s.configuredGate(gate); g != nil {
		return g.Queues
	}
	return nil
}

// scope returns the named gate, or all when name is empty. It includes the gates and the queues that
// have left the configuration but still have events. If queue is not empty, the gates are those that
// have such a queue, each with that queue alone.
func (s *Service) scope(name, queue string) ([]Gate, error) {
	gates := s.configured(name)
	if name == "" || len(gates) == 0 {
		stored, err := s.Store.Gates()
		if err != nil {
			return nil, err
		}
		gates = s.configured("")
		for _, name := range stored {
			if s.configuredGate(name) == nil {
				gates = append(gates, Gate{Name: name, removed: true})
			}
		}
	}
	for i := range gates {
		if err := s.addRemovedQueues(&gates[i]); err != nil {
			return nil, err
		}
	}
	gates = slices.DeleteFunc(gates, func(g Gate) bool { return g.removed && len(g.Queues) == 0 })
	if name != "" {
		i := slices.IndexFunc(gates, func(g Gate) bool { return g.Name == name })
		if i < 0 {
			return nil, unknownGate(name, gates)
		}
		gates = gates[i : i+1]
	}
	return withQueue(gates, queue)
}

func (s *Service) addRemovedQueues(gate *Gate) error {
	stored, err := s.Store.Gate(gate.Name).Queues()
	gate.Queues = slices.Clone(gate.Queues)
	for _, name := range stored {
		if gate.queue(name) == nil {
			gate.Queues = append(gate.Queues, Queue{Name: name})
		}
	}
	return err
}

// withQueue narrows gates to the named queue, unless the name is empty.
func withQueue(gates []Gate, name string) ([]Gate, error) {
	if name == "" {
		return gates, nil
	}
	var narrowed []Gate
	var known []string
	for _, gate := range gates {
		known = append(known, queueNames(gate.Queues)...)
		if q := gate.queue(name); q != nil {
			gate.Queues = []Queue{*q}
			narrowed = append(narrowed, gate)
		}
	}
	switch slices.Sort(known); {
	case len(known) == 0:
		return nil, fail(UnknownQueue, "no queue is named %q, or anything else (gates searched: %s)", name, names(gates))
	case len(narrowed) == 0:
		return nil, fail(UnknownQueue, "no queue is named %q (gates searched: %s); the queues are: %s", name, names(gates), strings.Join(slices.Compact(known), ", "))
	}
	return narrowed, nil
}

// one returns the named gate or, when name is empty, the only one that suits. It narrows as scope does.
func (s *Service) one(name, queue string, suits func(*Gate) bool) (Gate, error) {
	gates, err := s.scope(name, queue)
	if err != nil {
		return Gate{}, err
	}
	if len(gates) > 1 || name+queue == "" {
		gates = slices.DeleteFunc(gates, func(g Gate) bool { return !suits(&g) })
	}
	switch len(gates) {
	case 0:
		return Gate{}, fail(Conflict, "no gate has a queue")
	case 1:
		return gates[0], nil
	}
	return Gate{}, fail(WhichGate, "name one of the gates: %s", names(gates))
}

func unknownGate(name string, known []Gate) error {
	return fail(UnknownGate, "no gate is named %q; the gates are: %s", name, names(known))
}

func names(gates []Gate) string {
	list := make([]string, len(gates))
	for i, gate := range gates {
		list[i] = gate.Name
	}
	return strings.Join(list, ", ")
}

func queueNames(queues []Queue) []string {
	list := make([]string, len(queues))
	for i, q := range queues {
		list[i] = q.Name
	}
	return list
}

// queueing returns the named gate or, when name is empty, the only one with a queue. The gate has only
// queues that are in the configuration: the named one, or all when queue is empty.
func (s *Service) queueing(name, queue string) (Gate, error) {
	gate, err := s.one(name, queue, (*Gate).queueing)
	switch {
	case err != nil:
		return Gate{}, err
	case gate.queueing(), queue != "" && !gate.Queues[0].removed():
		gate.Queues = slices.DeleteFunc(gate.Queues, func(q Queue) bool { return q.removed() })
		return gate, nil
	case queue != "":
		return Gate{}, fail(Conflict, "queue %s of gate %s is not in this configuration", queue, gate.Name)
	}
	return Gate{}, fail(Conflict, "gate %s has no queue in this configuration", gate.Name)
}

// running returns the named gate, or the only one, without asking the store.
func (s *Service) running(name string) (Gate, error) {
	switch gates := s.configured(name); len(gates) {
	case 0:
		return Gate{}, unknownGate(name, s.configured(""))
	case 1:
		return gates[0], nil
	default:
		return Gate{}, fail(WhichGate, "name one of the gates: %s", names(gates))
	}
}
