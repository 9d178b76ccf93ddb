package history

import (
	"math"
	"slices"
	"time"

	"github.com/tffs/tffs/checkpoint/internal/naming"
	"github.com/tffs/tffs/checkpoint/internal/statefile"
	"github.com/tffs/tffs/filesystem"
)

// An Item is one checkpoint of a History.
type Item struct {
	// Entry is as recorded, but with a relative path if the files are in the folder.
	statefile.Entry
	// Group is nil if the folder has none of its files.
	Group *Group
	// Unlisted is set if the state file does not name it.
	Unlisted bool
}

// When returns the time of the save, or failing that of the files, if known.
func (it Item) When() time.Time {
	switch {
	case it.Time != 0:
		return time.UnixMicro(int64(math.Round(it.Time * 1e6)))
	case it.Group != nil:
		return it.Group.ModTime
	}
	return time.Time{}
}

func seconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

// A History is a folder's checkpoints, oldest first and the latest last.
type History struct {
	Folder Folder
	Items  []Item

	lastPreserved float64
	retired       []string
}

// New returns the history that a state file records. state may be nil.
func New(folder Folder, state *statefile.State) *History {
	h := &History{Folder: folder}
	if state == nil {
		return h
	}
	h.lastPreserved, h.retired = state.LastPreserved, state.Retired
	for _, e := range append(slices.Clone(state.All), statefile.Entry{Path: state.Latest}) {
		h.Items = append(h.Items, h.item(e))
	}
	h.dropRepeats()
	return h
}

func (h *History) item(e statefile.Entry) Item {
	it := Item{Entry: e, Group: h.Folder.Find(e.Path)}
	if it.Group.Complete() {
		it.Path = it.Group.Name
	}
	return it
}

// dropRepeats keeps the last mention of each checkpoint, however it is spelled.
// Otherwise retention could remove under one name what it keeps under another.
func (h *History) dropRepeats() {
	type identity struct {
		group *Group
		path  string
	}
	identify := func(it Item) identity {
		if it.Group != nil {
			return identity{group: it.Group}
		}
		return identity{path: it.Path}
	}
	last, times := map[identity]int{}, map[identity]float64{}
	for i, it := range h.Items {
		id := identify(it)
		last[id], times[id] = i, max(times[id], it.Time)
	}
	var unique []Item
	for i, it := range h.Items {
		if id := identify(it); last[id] == i {
			it.Time = times[id]
			unique = append(unique, it)
		}
	}
	h.Items = unique
}

// Record makes a checkpoint of the folder the latest.
func (h *History) Record(name string, now time.Time) {
	if h.lastPreserved == 0 {
		// A checkpoint that is no later than this counts as kept for good.
		h.lastPreserved = seconds(now) - 1
		for _, it := range h.Items {
			if it.Time != 0 {
				h.lastPreserved = min(h.lastPreserved, it.Time-1)
			}
		}
	}
	afterClockSetBack := h.lastPreserved + 1e-3
	h.Items = append(h.Items, h.item(statefile.Entry{Path: name, Time: max(seconds(now), afterClockSetBack)}))
	h.dropRepeats()
}

// Unlisted returns those of groups that the history does not have.
func (h *History) Unlisted(groups []*Group) (items []Item) {
	listed := map[*Group]bool{}
	for _, it := range h.Items {
		listed[it.Group] = true
	}
	for _, g := range groups {
		if !listed[g] {
			it := h.item(statefile.Entry{Path: g.Stem})
			it.Unlisted = true
			items = append(items, it)
		}
	}
	return items
}

// Insert puts items, which are in order of step, among the others. Any that is
// past the latest is left out, since it may be a save in progress.
func (h *History) Insert(items []Item) {
	if len(h.Items) == 0 {
		h.Items = items
		return
	}
	var merged []Item
	latest := h.Items[len(h.Items)-1].Path
	for _, it := range h.Items {
		for len(items) > 0 && SeriesOf(it.Path) == SeriesOf(latest) && Step(items[0].Path) < min(Step(it.Path), Step(latest)) {
			merged, items = append(merged, items[0]), items[1:]
		}
		merged = append(merged, it)
	}
	h.Items = merged
}

// A Policy says which checkpoints stay.
type Policy struct {
	// Keep is how many of the newest usable checkpoints of each series stay, or 0 for all.
	Keep int
	// Like, if set, names a checkpoint. Those of other series than its own all stay.
	Like string
	// Every, if positive, keeps an older one for good once in each such period.
	Every time.Duration
	// Untimed also lets go of checkpoints with no recorded time, which
	// TensorFlow's manager leaves alone.
	Untimed bool
}

// Retire takes out of the history what the policy does not hold on to, and
// returns it, oldest first: what is to be removed, and what stays for good.
// Only checkpoints that are usable count toward Keep, so broken ones never push
// out the last good one.
func (h *History) Retire(p Policy, usable func(Item) (bool, error)) (old, preserved []Item, err error) {
	preservedUntil := h.lastPreserved
	exempt := func(it Item) bool {
		return p.Keep == 0 || p.Like != "" && SeriesOf(it.Path) != SeriesOf(p.Like) ||
			it.Time == 0 && !p.Untimed || it.Time != 0 && it.Time <= preservedUntil
	}
	kept, stays := map[string]int{}, make([]bool, len(h.Items))
	for i, it := range slices.Backward(h.Items) {
		series := SeriesOf(it.Path)
		if stays[i] = exempt(it) || kept[series] < p.Keep; !stays[i] || exempt(it) || !it.Group.Complete() {
			continue
		}
		if ok, err := usable(it); err != nil {
			return nil, nil, err
		} else if ok {
			kept[series]++
		}
	}
	// A path through another folder, such as ../run/ckpt-1, may lead back to this one.
	meant := map[*Group]bool{}
	for i, it := range h.Items {
		if stays[i] && it.Group == nil {
			meant[h.Folder.Find(baseOf(it.Path))] = true
		}
	}
	var rest []Item
	for i, it := range h.Items {
		switch when := seconds(it.When()); {
		case stays[i] || it.Group != nil && meant[it.Group]:
			rest = append(rest, it)
		case p.Every > 0 && it.Group.Complete() && when-p.Every.Seconds() >= h.lastPreserved:
			preserved, h.lastPreserved = append(preserved, it), when
		default:
			old = append(old, it)
		}
	}
	h.Items = rest
	return old, preserved, nil
}

// Leftovers returns the data files of retired checkpoints that an earlier
// removal did not get to. One that has an index again, or is newer than the state
// file that noted it, has been saved anew.
func (h *History) Leftovers(noted time.Time) (files []filesystem.Info) {
	for _, stem := range h.retired {
		g := h.Folder[stem]
		isIndex := func(file filesystem.Info) bool { return naming.Parse(file.Name).Kind == naming.Index }
		if g == nil || slices.ContainsFunc(g.Files, isIndex) {
			continue
		}
		for _, file := range g.Files {
			if naming.Parse(file.Name).Kind == naming.Data && !file.ModTime.After(noted) {
				files = append(files, file)
			}
		}
	}
	return files
}

// State returns the state file of the history, noting that these data files are
// still to be removed. It is nil if no checkpoint is listed.
func (h *History) State(retired []filesystem.Info) *statefile.State {
	s := &statefile.State{LastPreserved: h.lastPreserved}
	for _, it := range h.Items {
		if !it.Unlisted {
			s.All, s.Latest = append(s.All, it.Entry), it.Path
		}
	}
	if len(s.All) == 0 {
		return nil
	}
	for _, file := range retired {
		s.Retired = append(s.Retired, stemOf(file.Name))
	}
	slices.Sort(s.Retired)
	s.Retired = slices.Compact(s.Retired)
	return s
}
