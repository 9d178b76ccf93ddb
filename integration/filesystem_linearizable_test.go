package integration

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/anishathalye/porcupine"
	"golang.org/x/sync/errgroup"

	"github.com/tffs/tffs/filesystem"
)

// A registerCall is one finished call on a file. No text is written twice, so a
// text stands for its version, and the empty one for no file.
type registerCall struct {
	kind    string
	guarded bool
	expects string // the text that the condition asks for
	text    string // what was read, or what a success leaves
	refused bool
}

func registerModel() porcupine.Model {
	return porcupine.Model{
		Init: func() any { return "" },
		Step: func(state, input, _ any) (bool, any) {
			switch c := input.(registerCall); {
			case c.kind == "read":
				return c.text == state, state
			case c.refused:
				return c.guarded && c.expects != state, state
			default:
				return !c.guarded || c.expects == state, c.text
			}
		},
	}
}

func TestConditionalCallsAreLinearizable(t *testing.T) {
	const clients, calls = 4, 60
	for _, p := range pluginsUnderTest(t) {
		t.Run(p.name, func(t *testing.T) {
			var clock atomic.Int64
			histories := make([][]porcupine.Operation, clients)
			g, ctx := errgroup.WithContext(t.Context())
			for id := range clients {
				c := &registerClient{ctx: ctx, fsys: p.connect(), uri: filesystem.Join(p.root, "register"), rand: rand.New(rand.NewPCG(uint64(id), 0))}
				g.Go(func() error {
					for i := range calls {
						began := clock.Add(1)
						done, err := c.call(fmt.Sprint(id, "-", i))
						if errors.Is(err, filesystem.ErrChanged) && done.kind == "read" {
							continue
						} else if err != nil {
							return fmt.Errorf("%+v: %w", done, err)
						}
						histories[id] = append(histories[id], porcupine.Operation{ClientId: id, Input: done, Call: began, Return: clock.Add(1)})
					}
					return nil
				})
			}
			if err := g.Wait(); err != nil {
				t.Fatal(err)
			}
			if history := slices.Concat(histories...); !porcupine.CheckOperations(registerModel(), history) {
				t.Errorf("no order of the calls explains their answers:\n%+v", history)
			}
		})
	}
}

func TestRegisterModelRefusesTwoWinners(t *testing.T) {
	var history []porcupine.Operation
	for _, text := range []string{"a", "b"} {
		history = append(history, porcupine.Operation{Input: registerCall{kind: "write", guarded: true, text: text}, Call: 1, Return: 2})
	}
	if porcupine.CheckOperations(registerModel(), history) {
		t.Error("two creates of one absent file both passed")
	}
}

// A registerClient makes its changes depend on what it saw last.
type registerClient struct {
	ctx  context.Context
	fsys *filesystem.FS
	uri  string
	rand *rand.Rand

	text, version string
}

func (c *registerClient) call(text string) (registerCall, error) {
	kinds := []string{"read", "read", "read", "write", "copy", "rename", "remove", "overwrite"}
	done := registerCall{kind: kinds[c.rand.IntN(len(kinds))], expects: c.text, text: text}
	done.guarded = done.kind != "overwrite"
	var cond filesystem.Condition
	if done.guarded && c.text == "" {
		cond = filesystem.IfAbsent()
	} else if done.guarded {
		cond = filesystem.IfVersion(c.version)
	}

	var info filesystem.Info
	var err error
	switch done.kind {
	case "read":
		done.text, info, err = c.read()
	case "remove":
		done.text, err = "", c.fsys.Remove(c.ctx, c.uri, &filesystem.RemoveOptions{If: cond})
	default:
		info, err = c.put(done.kind, text, cond)
	}
	if errors.Is(err, filesystem.ErrPrecondition) || done.kind == "remove" && errors.Is(err, fs.ErrNotExist) {
		done.refused = true
		return done, nil
	}
	if err == nil {
		c.text, c.version = done.text, info.Version
	}
	return done, err
}

func (c *registerClient) read() (string, filesystem.Info, error) {
	f, err := c.fsys.Open(c.ctx, c.uri, &filesystem.OpenOptions{Fresh: true})
	if errors.Is(err, fs.ErrNotExist) {
		return "", filesystem.Info{}, nil
	} else if err != nil {
		return "", filesystem.Info{}, err
	}
	defer f.Close()
	data := make([]byte, f.Info().Size)
	_, err = f.ReadAt(c.ctx, data, 0)
	return string(data), f.Info(), err
}

func (c *registerClient) put(kind, text string, cond filesystem.Condition) (filesystem.Info, error) {
	if kind != "copy" && kind != "rename" {
		return c.fsys.WriteFile(c.ctx, c.uri, []byte(text), &filesystem.CreateOptions{If: cond})
	}
	staged, err := c.fsys.WriteFile(c.ctx, c.uri+"-staged/"+text, []byte(text), nil)
	switch {
	case err != nil:
		return staged, err
	case kind == "copy":
		return c.fsys.Copy(c.ctx, staged.URI, c.uri, &filesystem.CopyOptions{If: cond})
	}
	return c.fsys.Rename(c.ctx, staged.URI, c.uri, &filesystem.RenameOptions{If: cond})
}
