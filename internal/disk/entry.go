package disk

import (
	"fmt"
	"io/fs"
	"time"

	"github.com/tffs/tffs/filesystem"
)

// fileID tells files apart. It is zero where the storage does not.
type fileID struct{ device, inode uint64 }

type owner struct{ user, group int }

// An entry is what one stat said. It is a copy, as the fs.FileInfo of some
// afero.Fs keeps changing with the file.
type entry struct {
	id       fileID
	owner    owner
	mode     fs.FileMode
	size     int64
	modTime  time.Time
	noBlocks bool // it takes no room on the device
	viaLink  bool
}

func newEntry(fi fs.FileInfo, err error) (*entry, error) {
	if err != nil {
		return nil, translate(err)
	}
	e := &entry{mode: fi.Mode(), size: fi.Size(), modTime: fi.ModTime()}
	if fi.IsDir() {
		e.mode |= fs.ModeDir
	}
	e.addSystemFields(fi)
	return e, nil
}

func (e *entry) isLink() bool { return e.mode&fs.ModeSymlink != 0 }

// isSpecial reports a pipe, a socket or a device.
func (e *entry) isSpecial() bool {
	return e.mode&(fs.ModeNamedPipe|fs.ModeSocket|fs.ModeDevice) != 0
}

// version leaves out the change time, which a rename moves, and the device,
// whose number can differ after a reboot and between the hosts of one mount.
// Transactions store versions, and must find them again then.
func (e *entry) version() string {
	return fmt.Sprintf("%x-%x-%x", e.id.inode, e.size, uint64(e.modTime.UnixNano()))
}

func (e *entry) sameVersion(other *entry) bool {
	return e.id == other.id && e.size == other.size && e.modTime.Equal(other.modTime)
}

func (e *entry) info() filesystem.Info {
	info := filesystem.Info{IsDir: e.mode.IsDir(), IsLink: e.viaLink, ModTime: e.modTime}
	if !info.IsDir {
		info.Size, info.Version = e.size, e.version()
	}
	return info
}

// check decides a condition on a file, which is absent if e is nil.
func (e *entry) check(c filesystem.Condition) error {
	switch {
	case e == nil:
		return c.Check("", false)
	case e.mode.IsDir():
		return filesystem.ErrIsDir
	case c.IsZero():
		return nil
	}
	return c.Check(e.version(), true)
}

// stamp sets a file's modification time from the clock. The kernel's own
// timestamps are coarse and inodes are reused, so versions would repeat without it.
func (d *Disk) stamp(path string) error {
	for {
		last := d.lastStamp.Load()
		next := max(time.Now().UnixNano(), last+int64(finestTick))
		if d.lastStamp.CompareAndSwap(last, next) {
			return d.setModTime(path, time.Unix(0, next))
		}
	}
}

func (d *Disk) setModTime(path string, t time.Time) error {
	return unlessDeclined(d.fs.Chtimes(path, t, t))
}

// finestTick is the smallest step in time that NTFS keeps.
const finestTick = 100 * time.Nanosecond

// stampAfter makes the file at path younger than old, by the smallest step that
// the storage keeps: FAT's is two seconds.
func (d *Disk) stampAfter(path string, old time.Time) (e *entry, err error) {
	for _, step := range []time.Duration{finestTick, time.Microsecond, 10 * time.Millisecond, time.Second, 2 * time.Second} {
		if err := d.setModTime(path, old.Add(step)); err != nil {
			return nil, err
		}
		if e, err = d.lstat(path); err != nil || e.modTime.After(old) {
			break
		}
	}
	return e, err
}
