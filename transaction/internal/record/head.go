package record

import (
	"errors"
	"fmt"
	"slices"
)

// LogLength is how many decisions HEAD remembers.
const LogLength = 1000

// A Head is the object whose replacement decides a transaction. The zero Head
// stands for an absent one.
type Head struct {
	// Count is the number of decisions ever made in the root.
	Count uint64 `json:"count"`
	// Plan is set if the last decision is a commit, and lies in its folder.
	Plan string `json:"plan,omitempty"`
	// Log holds the latest decisions, oldest first.
	Log []Decision `json:"log"`
}

// A Decision is the outcome of one transaction.
type Decision struct {
	ID        ID   `json:"id"`
	Committed bool `json:"committed"`
}

// Last returns the latest decision of a Head that has one.
func (h Head) Last() Decision { return h.Log[len(h.Log)-1] }

// Find returns the logged decision on id.
func (h Head) Find(id ID) (Decision, bool) {
	i := slices.IndexFunc(h.Log, func(d Decision) bool { return d.ID == id })
	if i < 0 {
		return Decision{}, false
	}
	return h.Log[i], true
}

// Covers reports whether the log holds every decision made since id began. It
// does not if HEAD has been removed since, and counts anew.
func (h Head) Covers(id ID) bool {
	return id.Began() <= h.Count && h.Count-id.Began() <= uint64(len(h.Log))
}

// Next returns the Head that commits id with a plan, or aborts it with none.
func (h Head) Next(id ID, plan string) Head {
	kept := h.Log[max(0, len(h.Log)-LogLength+1):]
	return Head{Count: h.Count + 1, Plan: plan, Log: append(slices.Clone(kept), Decision{id, plan != ""})}
}

func (*Head) kind() string { return "head" }

func (h *Head) check() error {
	if len(h.Log) == 0 || uint64(len(h.Log)) > h.Count || h.Count >= 1<<62 {
		return fmt.Errorf("%d decisions are counted and %d logged", h.Count, len(h.Log))
	}
	for _, d := range h.Log {
		if !d.ID.Valid() {
			return fmt.Errorf("%.60q is not a transaction's id", d.ID)
		}
	}
	switch committed := h.Last().Committed; {
	case committed && !isName(h.Plan, PlanPrefix):
		return fmt.Errorf("%.60q is not a plan's name", h.Plan)
	case !committed && h.Plan != "":
		return errors.New("an abort names a plan")
	}
	return nil
}
