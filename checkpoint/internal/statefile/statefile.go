// Package statefile reads and writes the text file named "checkpoint", in which
// TensorFlow records the checkpoints of a folder and which of them is the latest.
package statefile

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

const (
	// Name is the state file's name in its folder.
	Name = "checkpoint"
	// MaxSize is the size of the largest state file that Parse and Marshal accept.
	MaxSize = 16 << 20
)

const (
	latestField    = "model_checkpoint_path"
	pathsField     = "all_model_checkpoint_paths"
	timesField     = "all_model_checkpoint_timestamps"
	preservedField = "last_preserved_timestamp"
	retiredComment = "# tffs-retired: "
)

// ErrTooLarge reports a state file above MaxSize.
var ErrTooLarge = errors.New("state file is above the limit of 16 MiB")

// State is the content of a state file. Paths are as recorded: see Places.
type State struct {
	// Latest is the path of the current checkpoint.
	Latest string
	// All lists the checkpoints, oldest first. TensorFlow includes Latest; a file
	// edited by hand may not.
	All []Entry
	// LastPreserved is the time of the last checkpoint that retention kept for
	// good, or else of the start of the run, in Unix seconds. Zero is unknown.
	LastPreserved float64
	// Retired names checkpoints whose index retention has removed, and whose data
	// may remain. It is kept in comments, which TensorFlow passes over.
	Retired []string
}

// Entry is one recorded checkpoint.
type Entry struct {
	Path string
	Time float64 // Unix seconds; zero if not recorded
}

// Parse decodes a state file.
func Parse(data []byte) (*State, error) {
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("invalid state file: %w", err)
	}
	desc, err := descriptor()
	if err != nil {
		return nil, err
	}
	msg := dynamicpb.NewMessage(desc)
	if err := prototext.Unmarshal(text, msg); err != nil {
		return nil, fmt.Errorf("invalid state file: %w", err)
	}
	list := func(name protoreflect.Name) protoreflect.List { return msg.Get(desc.Fields().ByName(name)).List() }

	var s State
	if latest := list(latestField); latest.Len() > 0 {
		s.Latest = string(latest.Get(latest.Len() - 1).Bytes())
	}
	if s.Latest == "" {
		return nil, errors.New("invalid state file: it has no " + latestField)
	}
	preserved := list(preservedField)
	s.LastPreserved = timeAt(preserved, preserved.Len()-1)
	paths, times := list(pathsField), list(timesField)
	for i := range paths.Len() {
		if path := paths.Get(i).Bytes(); len(path) > 0 {
			s.All = append(s.All, Entry{Path: string(path), Time: timeAt(times, i)})
		}
	}
	for line := range strings.Lines(string(text)) {
		if quoted, ok := strings.CutPrefix(line, retiredComment); ok {
			if name, err := strconv.Unquote(strings.TrimSpace(quoted)); err == nil {
				s.Retired = append(s.Retired, name)
			}
		}
	}
	return &s, nil
}

// timeAt returns the time at index i, or zero if it is absent or makes no sense.
func timeAt(times protoreflect.List, i int) float64 {
	if i < 0 || i >= times.Len() {
		return 0
	}
	if t := times.Get(i).Float(); t > 0 && t <= math.MaxUint32*64 {
		return t
	}
	return 0
}

// descriptor describes TensorFlow's CheckpointState without registering it.
// Every field is declared repeated because TensorFlow lets a later line override
// an earlier one, which prototext refuses for a singular field.
func descriptor() (protoreflect.MessageDescriptor, error) {
	field := func(number int32, name string, kind descriptorpb.FieldDescriptorProto_Type) *descriptorpb.FieldDescriptorProto {
		return &descriptorpb.FieldDescriptorProto{
			Name: &name, Number: &number, Type: &kind,
			Label: descriptorpb.FieldDescriptorProto_LABEL_REPEATED.Enum(),
		}
	}
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("state.proto"),
		MessageType: []*descriptorpb.DescriptorProto{{
			Name: new("CheckpointState"),
			Field: []*descriptorpb.FieldDescriptorProto{
				field(1, latestField, descriptorpb.FieldDescriptorProto_TYPE_BYTES),
				field(2, pathsField, descriptorpb.FieldDescriptorProto_TYPE_BYTES),
				field(3, timesField, descriptorpb.FieldDescriptorProto_TYPE_DOUBLE),
				field(4, preservedField, descriptorpb.FieldDescriptorProto_TYPE_DOUBLE),
			},
		}},
	}, nil)
	if err != nil {
		return nil, err
	}
	return file.Messages().Get(0), nil
}

// Marshal encodes s as TensorFlow does. It does not use prototext, whose output
// differs between builds on purpose.
func (s *State) Marshal() ([]byte, error) {
	b := appendPath(nil, latestField, s.Latest)
	timed := false
	for _, e := range s.All {
		b = appendPath(b, pathsField, e.Path)
		timed = timed || e.Time != 0
	}
	if timed {
		for _, e := range s.All {
			b = appendTime(b, timesField, e.Time)
		}
	}
	if s.LastPreserved != 0 {
		b = appendTime(b, preservedField, s.LastPreserved)
	}
	for _, name := range s.Retired {
		b = append(strconv.AppendQuoteToASCII(append(b, retiredComment...), name), '\n')
	}
	if len(b) > MaxSize {
		return nil, ErrTooLarge
	}
	return b, nil
}

func appendTime(b []byte, field string, t float64) []byte {
	return fmt.Appendf(b, "%s: %s\n", field, strconv.FormatFloat(t, 'f', -1, 64))
}

func appendPath(b []byte, field, path string) []byte {
	b = append(b, field+`: "`...)
	for path != "" {
		r, size := utf8.DecodeRuneInString(path)
		switch {
		case r == '"' || r == '\'' || r == '\\':
			b = append(b, '\\', path[0])
		case r == utf8.RuneError || !strconv.IsPrint(r):
			for _, c := range []byte(path[:size]) {
				b = fmt.Appendf(b, `\%03o`, c)
			}
		default:
			b = append(b, path[:size]...)
		}
		path = path[size:]
	}
	return append(b, "\"\n"...)
}
