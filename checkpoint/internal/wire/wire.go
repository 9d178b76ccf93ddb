// Package wire decodes and encodes the protocol buffer messages that the V1 and
// V2 formats share. It works on the wire format directly, so that no
// tensorflow.* type is registered and a large index costs few allocations.
package wire

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Message steps through the fields of an encoded message. A field of the
// wrong wire type reads as zero and ends the walk with an error.
type Message struct {
	// Field and Type describe the current field.
	Field protowire.Number
	Type  protowire.Type

	rest  []byte
	value uint64
	bytes []byte
	err   error
}

// Read returns a Message that stands before the first field of b.
func Read(b []byte) Message { return Message{rest: b} }

// Next moves to the next field, and reports whether there is one.
func (m *Message) Next() bool {
	if len(m.rest) == 0 || m.err != nil {
		return false
	}
	var n int
	m.Field, m.Type, n = protowire.ConsumeTag(m.rest)
	if !m.advance(n) {
		return false
	}
	switch m.Type {
	case protowire.VarintType:
		m.value, n = protowire.ConsumeVarint(m.rest)
	case protowire.BytesType:
		m.bytes, n = protowire.ConsumeBytes(m.rest)
	default:
		n = protowire.ConsumeFieldValue(m.Field, m.Type, m.rest)
		m.bytes = m.rest[:max(n, 0)]
	}
	return m.advance(n)
}

func (m *Message) advance(n int) bool {
	if n < 0 {
		m.err = fmt.Errorf("malformed message: %w", protowire.ParseError(n))
		return false
	}
	m.rest = m.rest[n:]
	return true
}

// Int returns the current field as an integer, a bool or an enum.
func (m *Message) Int() int64 {
	if !m.is(protowire.VarintType) {
		return 0
	}
	return int64(m.value)
}

// Fixed32 returns the current field as a fixed32.
func (m *Message) Fixed32() uint32 {
	if !m.is(protowire.Fixed32Type) {
		return 0
	}
	v, _ := protowire.ConsumeFixed32(m.bytes)
	return v
}

// Bytes returns the current field as a string or a nested message, uncopied.
func (m *Message) Bytes() []byte {
	if !m.is(protowire.BytesType) {
		return nil
	}
	return m.bytes
}

// Packed returns the current occurrence of a repeated field, whose elements have
// the given wire type, in packed form.
func (m *Message) Packed(element protowire.Type) []byte {
	switch {
	case m.Type != element:
		return m.Bytes()
	case element == protowire.VarintType:
		return protowire.AppendVarint(nil, m.value)
	}
	return m.bytes
}

func (m *Message) is(want protowire.Type) bool {
	if m.Type != want {
		m.Fail(fmt.Errorf("malformed message: field %d has wire type %d, not %d", m.Field, m.Type, want))
	}
	return m.Type == want
}

// Fail ends the walk with err, unless err is nil or the walk has already failed.
func (m *Message) Fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

// Err returns the error that ended the walk, if one did.
func (m *Message) Err() error { return m.err }

// AppendInt appends an integer field, unless it is zero.
func AppendInt(b []byte, field protowire.Number, v int64) []byte {
	if v == 0 {
		return b
	}
	return appendVarint(b, field, v)
}

func appendVarint(b []byte, field protowire.Number, v int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), uint64(v))
}

func sizeInt(field protowire.Number, v int64) int {
	if v == 0 {
		return 0
	}
	return protowire.SizeTag(field) + protowire.SizeVarint(uint64(v))
}

// AppendBytes appends a string or a nested message, even an empty one.
func AppendBytes(b []byte, field protowire.Number, v []byte) []byte {
	return append(AppendLength(b, field, len(v)), v...)
}

// AppendLength begins a string or a nested message of n bytes.
func AppendLength(b []byte, field protowire.Number, n int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.BytesType), uint64(n))
}

// SizeBytes returns the length of a field that holds n bytes.
func SizeBytes(field protowire.Number, n int) int {
	return protowire.SizeTag(field) + protowire.SizeBytes(n)
}
