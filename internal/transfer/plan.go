package transfer

import (
	"errors"
	"hash/maphash"
	"strings"

	"github.com/tffs/tffs/filesystem"
)

var errSameFile = errors.New("the source and the destination are the same file")

// A pathKey stands for a canonical path in a set that may hold millions. Should
// two paths ever share one, the second is refused and nothing is lost.
type pathKey uint64

// A planner turns listed files into the puts of a job.
type planner struct {
	*job
	dst *destination

	seed maphash.Seed
	// claims has the source of each target. It is nil if there is one source,
	// whose names cannot collide.
	claims map[pathKey]pathKey
	// sources has the sources that lie in the destination.
	sources map[pathKey]bool

	files         int
	ranked, links bool
	// sawFile says that the source of a Sync has a file, if only an excluded one.
	sawFile bool

	// openDir is the last directory listed, while nothing has been seen in it.
	openDir *item
}

func (j *job) newPlanner(dst *destination) *planner {
	return &planner{job: j, dst: dst, seed: maphash.MakeSeed(), sources: map[pathKey]bool{}}
}

func (p *planner) key(canonical string) pathKey {
	return pathKey(maphash.String(p.seed, strings.TrimSuffix(canonical, "/")))
}

// A pair is a source's file or directory, and where it goes.
type pair struct {
	from filesystem.Info
	// canonical names the source, and name the target within the destination.
	canonical, name string
	// old is what Sync found at the target.
	old *filesystem.Info
}

// addEntry plans for the next entry of a tree.
func (p *planner) addEntry(e pair) {
	if p.openDir != nil && strings.HasPrefix(e.from.URI, p.openDir.Source) {
		p.openDir = nil
	}
	p.closeDir()
	switch {
	case p.opts.Exclude.matches(e.from.Name):
	case e.from.IsDir && e.from.IsLink:
		p.did(Event{Action: Skipped, Source: e.from.URI, Target: p.target(e.name), Reason: LinkedDir})
	case !e.from.IsDir:
		p.addFile(e)
	case e.old == nil:
		p.openDir = &item{Source: e.from.URI, Target: e.name}
	}
}

// closeDir plans to make a directory that turned out to be empty. Any other
// comes into being with its files.
func (p *planner) closeDir() {
	dir := p.openDir
	if p.openDir = nil; dir == nil {
		return
	}
	if state, err := p.dst.vet(dir.Target); err != nil {
		p.fail(refuse(p.verb(), dir.Source, err))
	} else if state != isDir {
		p.newDirs.add(0, item{Target: p.target(dir.Target)})
	}
}

// abandonTree records that a tree's listing broke off after the target name. What
// was not listed may be what a file in the directories still open needs.
func (p *planner) abandonTree(name string) {
	p.openDir = nil
	p.order.notPublished(p.target(name+"unlisted"), 0)
}

func (p *planner) target(name string) string { return filesystem.Join(p.dst.uri, name) }

func (p *planner) addFile(e pair) {
	it := item{
		Source: e.from.URI, Size: e.from.Size, Version: e.from.Version, CRC32C: e.from.CRC32C, Link: e.from.IsLink,
		Target: p.target(e.name), TargetKey: p.key(p.dst.canonical + e.name),
	}
	it.Rank = p.rank(it.Target)
	if e.old != nil {
		it.Compare, it.TargetCRC32C, it.TargetVersion = e.old.Size == it.Size, e.old.CRC32C, e.old.Version
	}
	wanted, err := p.claim(it.TargetKey, e.canonical)
	if err == nil && wanted {
		err = p.vet(&it, e.name)
	}
	if err != nil {
		p.failPut(it, refuse(p.verb(), it.Source, err))
	} else if wanted {
		p.puts.add(int(it.Rank), it)
		p.files++
		p.ranked, p.links = p.ranked || it.Rank != 0, p.links || it.Link
		p.opts.Observer.Expect(1, it.Size)
	}
}

func (p *planner) vet(it *item, name string) (err error) {
	it.TargetState, err = p.dst.vet(name)
	if it.Compare && errors.Is(err, ErrLink) {
		it.Refusal, err = err.Error(), nil // a link to the right bytes can stay
	}
	if p.staged {
		it.TargetState = unknown // the disk does not show what is staged
	}
	return err
}

// claim reserves a target for a source. A source given twice is not wanted again.
func (p *planner) claim(target pathKey, canonical string) (wanted bool, err error) {
	source := p.key(canonical)
	if strings.HasPrefix(canonical, p.dst.canonical) {
		p.sources[source] = true
	}
	if source == target {
		return false, errSameFile
	}
	if p.claims == nil {
		return true, nil
	}
	switch other, taken := p.claims[target]; {
	case !taken:
		p.claims[target] = source
		return true, nil
	case other != source:
		return false, errors.New("an earlier source has the same destination")
	}
	return false, nil
}

func (j *job) verb() string {
	if j.moving {
		return "move"
	}
	return "copy"
}

// failPut reports a file that will not arrive, and so also stays where it is.
func (j *job) failPut(it item, err error) {
	j.order.notPublished(it.Target, it.Rank)
	j.order.notRemoved(it.Source, it.Rank)
	j.fail(err)
}
