package cli

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/tensor"
)

// maxShown is the most elements that show reads.
const maxShown = 1 << 22

type ckptShowFlags struct {
	slice string
	all   bool
}

func (a *app) ckptShowCommand() *cobra.Command {
	var flags ckptShowFlags
	cmd := &cobra.Command{
		Use:   "show CHECKPOINT NAME [SLICE]",
		Short: "Print the values of a tensor",
		Long: `Print the values of a tensor, or of a slice of it in Python's notation.

NAME is a stored name, with or without /.ATTRIBUTES/VARIABLE_VALUE, or a real
name from "ckpt ls". Only the bytes of the slice are fetched, and a part of a
tensor cannot be checked against its checksum. At most 4,194,304 elements are
read: of a larger tensor, the first.`,
		Example: `  tffs ckpt show gs://my-bucket/run hidden/bias
  tffs ckpt show model.safetensors embedding '0:2, :8'
  tffs ckpt show --json model.safetensors 'embedding[-1]'`,
		Args: argCount(2, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 3 && flags.slice != "" {
				return usagef("the slice is given twice")
			} else if len(args) == 3 {
				flags.slice = args[2]
			}
			ctx := cmd.Context()
			return a.withCheckpoint(ctx, args[0], func(r *checkpoint.Reader) error { return a.ckptShow(ctx, r, args[1], flags) })
		},
	}
	cmd.Flags().StringVar(&flags.slice, "slice", "", "print only this `slice`, such as 0:10,:,3")
	cmd.Flags().BoolVar(&flags.all, "all", false, "print every element, leaving out none")
	return cmd
}

func (a *app) ckptShow(ctx context.Context, r *checkpoint.Reader, typed string, flags ckptShowFlags) error {
	name, err := r.Resolve(ctx, typed)
	if open := strings.LastIndexByte(typed, '['); err != nil && flags.slice == "" && open > 0 && strings.HasSuffix(typed, "]") {
		flags.slice = typed[open:]
		name, err = r.Resolve(ctx, typed[:open])
	}
	if err != nil {
		return err
	}
	entry, _ := r.Entry(name)
	slice, err := tensor.ParseSlice(flags.slice, entry.Shape)
	if err != nil {
		return usageError{err}
	}
	if n := elements(slice.Shape()); n > maxShown {
		if flags.all || a.json {
			return usagef("%s has %s there, and at most %s are printed: give a smaller slice", name, count(n, "element"), count(maxShown, "element"))
		}
		slice = leadingPart(slice, maxShown/64)
		a.notef("%s is large, so only its start is shown; give a slice to see another part", a.msg.tensorName(name))
	}
	t, err := r.Read(ctx, name, &checkpoint.ReadOptions{Slice: slice})
	if err != nil {
		return err
	}
	if a.json {
		return a.showJSON(entry, slice, t)
	}
	a.out.printf("%s  %s%s", a.out.tensorName(name), entry.DType.String(), entry.Shape.String())
	if !slice.Covers(entry.Shape) {
		a.out.printf("  %s", slice.String())
	}
	opts := tensor.SummaryOptions{MaxElements: 256, MaxStringBytes: 256, Multiline: true}
	if flags.all {
		opts.MaxElements, opts.MaxStringBytes = -1, -1
	}
	_, err = fmt.Fprintf(a.out, "\n%s\n", t.Summary(&opts)) // escaped already, and with line ends to keep
	return err
}

// leadingPart shrinks a slice, outer dimensions first, to at most limit elements.
func leadingPart(slice tensor.Slice, limit int64) tensor.Slice {
	part := slices.Clone(slice)
	for i := range slices.Backward(part) {
		part[i].Length = min(part[i].Length, limit)
		limit /= part[i].Length
	}
	return part
}

type valuesJSON struct {
	Name jsonText `json:"name"`
	typeJSON
	Slice  string          `json:"slice"`
	Values json.RawMessage `json:"values"`
}

func (a *app) showJSON(entry checkpoint.Entry, slice tensor.Slice, t *tensor.Tensor) error {
	element, err := jsonElements(t)
	if err != nil {
		return err
	}
	values := []byte("[]") // however many dimensions an empty tensor has
	if t.Len() > 0 {
		next := 0
		values = appendNested(nil, t.Shape(), func(b []byte) []byte {
			next++
			return element(b, next-1)
		})
	}
	a.out.json(valuesJSON{jsonText(entry.Name), typeJSONOf(entry.DType, entry.Shape), slice.String(), values})
	return nil
}

func appendNested(b []byte, shape tensor.Shape, appendNext func([]byte) []byte) []byte {
	if len(shape) == 0 {
		return appendNext(b)
	}
	b = append(b, '[')
	for range shape[0] {
		b = append(appendNested(b, shape[1:], appendNext), ',')
	}
	return append(b[:len(b)-1], ']')
}

// An elementSpeller appends element i of a tensor as JSON.
type elementSpeller func(b []byte, i int) []byte

func jsonElements(t *tensor.Tensor) (elementSpeller, error) {
	switch dtype := t.DType(); {
	case dtype == tensor.String:
		return spellAs(t, func(b []byte, s string) []byte {
			text, _ := jsonText(s).MarshalJSON()
			return append(b, text...)
		})
	case dtype == tensor.Variant:
		return spellAs(t, func(b []byte, v tensor.Opaque) []byte {
			return strconv.AppendQuote(b, base64.StdEncoding.EncodeToString(v))
		})
	case dtype == tensor.Bool:
		return spellAs(t, strconv.AppendBool)
	case dtype == tensor.Uint64:
		return spellAs(t, func(b []byte, v uint64) []byte { return strconv.AppendUint(b, v, 10) })
	case dtype.IsComplex():
		bits := 4 * dtype.Size()
		return spellAs(t, func(b []byte, v complex128) []byte {
			b = appendJSONFloat(append(b, '['), real(v), bits)
			return append(appendJSONFloat(append(b, ','), imag(v), bits), ']')
		})
	case dtype.IsFloat():
		return spellAs(t, func(b []byte, v float64) []byte { return appendJSONFloat(b, v, max(8*dtype.Size(), 32)) })
	}
	return spellAs(t, func(b []byte, v int64) []byte { return strconv.AppendInt(b, v, 10) })
}

func spellAs[T tensor.Element](t *tensor.Tensor, spell func([]byte, T) []byte) (elementSpeller, error) {
	wide, err := t.Convert(tensor.DTypeOf[T]())
	if err != nil {
		return nil, err
	}
	values, err := tensor.Data[T](wide)
	return func(b []byte, i int) []byte { return spell(b, values[i]) }, err
}
