package tensor

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tffs/tffs/internal/proptest"
)

func TestParseSlice(t *testing.T) {
	shape := Shape{20, 5, 4}
	for text, want := range map[string]string{
		"0:10,:,3":        "[0:10,0:5,3:4]",
		" [2:, -1] \r\n":  "[2:20,4:5,0:4]",
		"":                "[0:20,0:5,0:4]",
		"...,0":           "[0:20,0:5,0:1]",
		"1,2,...,3":       "[1:2,2:3,3:4]",
		"-3 : 99, ::1,":   "[17:20,0:5,0:4]",
		"5:2,-99:-1":      "[5:5,0:4,0:4]",
		"20":              "index 20 is out of range for size 20",
		"0,-6":            "dimension 1: index -6 is out of range",
		"::2":             "step",
		"1,2,3,0":         "too many indices",
		"1,,2":            `"" is not an index`,
		"0-10":            `"0-10" is not an index`,
		"...,...":         `"..." is not an index`,
		"[1":              `"[1" is not an index`,
		"0,0,0,0,0,0,...": "too many indices",
	} {
		s, err := ParseSlice(text, shape)
		if err == nil && s.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("ParseSlice(%q) = %v, %v; want %s", text, s, err, want)
		}
	}
}

func drawSlice(t *rapid.T, shape Shape) Slice {
	s := make(Slice, rapid.IntRange(0, len(shape)).Draw(t, "rank"))
	for i := range s {
		s[i].Start = rapid.Int64Range(0, shape[i]).Draw(t, "start")
		s[i].Length = rapid.Int64Range(ToEnd, shape[i]-s[i].Start).Draw(t, "length")
	}
	return s
}

// positions lists the elements inside s by testing every one.
func positions(shape Shape, s Slice) []int32 {
	var inside []int32
	for position := range must(shape.NumElements()) {
		ok, rest := true, position
		for i := len(shape) - 1; i >= 0; i-- {
			e, index := s.extent(i), rest%shape[i]
			ok = ok && index >= e.Start && (e.Length == ToEnd || index < e.Start+e.Length)
			rest /= shape[i]
		}
		if ok {
			inside = append(inside, int32(position))
		}
	}
	return inside
}

func TestSlicesAgreeWithEnumeration(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		shape := Shape(rapid.SliceOfN(rapid.Int64Range(1, 5), 0, 4).Draw(t, "shape"))
		a, b := drawSlice(t, shape), drawSlice(t, shape)
		boxA, boxB := must(a.Resolve(shape)), must(b.Resolve(shape))
		if parsed := must(ParseSlice(a.String(), shape)); !slices.Equal(parsed, boxA) {
			t.Fatalf("%v parses as %v", a, parsed)
		}
		part, inA, inB := must(counting(shape).Slice(a)), positions(shape, a), positions(shape, b)
		if got := must(Data[int32](part)); !slices.Equal(got, inA) || a.Covers(shape) != part.Shape().Equal(shape) {
			t.Fatalf("slice holds %v, want %v", got, inA)
		}

		want, shared := make([]int32, len(inB)), false
		for i, position := range inB {
			if slices.Contains(inA, position) {
				want[i], shared = position, true
			}
		}
		both, ok := boxA.Intersect(b)
		if ok != shared {
			t.Fatalf("Intersect = %v, %v", both, ok)
		}
		if !ok {
			return
		}
		dst := must(New(Int32, boxB.Shape()))
		if err := Copy(dst, within(both, boxB), part, within(both, boxA)); err != nil || !slices.Equal(must(Data[int32](dst)), want) {
			t.Fatalf("copied %v, %v; want %v", dst, err, want)
		}
	})
}

func TestCopyJoinsStrings(t *testing.T) {
	whole := must(New(String, Shape{2, 2}))
	for column := range 2 {
		name := strconv.Itoa(column)
		part := must(Of(Shape{2, 1}, []string{"a" + name, "b" + name}))
		if err := Copy(whole, Slice{{0, ToEnd}, {int64(column), 1}}, part, nil); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := whole.Summary(nil), `[["a0" "a1"] ["b0" "b1"]]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCopyOfWholeRowsIsOneRun(t *testing.T) {
	dst, src := counting(Shape{8, 3, 4}), counting(Shape{2, 3, 4})
	plan := planCopy(dst, Slice{{4, 2}, {0, 3}, {0, 4}}, src, Slice{{0, 2}, {0, 3}, {0, 4}})
	if len(plan.loops) != 0 || plan.runLength != 24 {
		t.Errorf("%d loops around a run of %d, want one run of 24", len(plan.loops), plan.runLength)
	}
}

func FuzzParseSlice(f *testing.F) {
	f.Add("[0:10,...,-1]")
	f.Fuzz(func(t *testing.T, text string) {
		shape := Shape{3, 0, 7}
		if s, err := ParseSlice(text, shape); err == nil && !slices.Equal(must(ParseSlice(s.String(), shape)), s) {
			t.Errorf("%v does not survive printing", s)
		}
	})
}

// within counts s from the first corner of outer.
func within(s, outer Slice) Slice {
	moved := slices.Clone(s)
	for i := range moved {
		moved[i].Start -= outer[i].Start
	}
	return moved
}
