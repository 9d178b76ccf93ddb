package integration

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/tffs/tffs/internal/apirecord"
)

func TestExportedAPIKeepsItsRecord(t *testing.T) {
	exports := goList(t, "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}")
	load := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(strings.Join(exports[strings.TrimPrefix(path, modulePrefix)], " "))
	})
	var api []string
	for path := range listPackages(t, "Imports") {
		if layerOf(path) == "" || strings.Contains("/"+path, "/internal/") || path == "cmd/tffs" {
			continue
		}
		pkg, err := load.Import(modulePrefix + path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			for _, feature := range features(pkg.Scope().Lookup(name)) {
				api = append(api, path+": "+feature)
			}
		}
	}
	apirecord.Check(t, "go.txt", api)
}

// features returns what programs can rely on in one declaration, a line for each
// thing that could be taken away.
func features(obj types.Object) []string {
	if !obj.Exported() {
		return nil
	}
	switch obj := obj.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", obj.Name(), spell(obj.Type()), obj.Val().ExactString())}
	case *types.Func:
		return []string{"func " + obj.Name() + spellSignature(obj.Signature())}
	case *types.TypeName:
		return typeFeatures(obj)
	}
	return []string{"var " + obj.Name() + " " + spell(obj.Type())}
}

func typeFeatures(obj *types.TypeName) []string {
	named, ok := obj.Type().(*types.Named)
	if !ok {
		return []string{"type " + obj.Name() + " = " + spell(types.Unalias(obj.Type()))}
	}
	head := "type " + obj.Name() + spellTypeParams(named.TypeParams())
	var lines []string
	switch under := named.Underlying().(type) {
	case *types.Interface:
		// One line, as a method added to an interface breaks its implementations.
		return []string{head + " " + spellInterface(under)}
	case *types.Struct:
		lines = append(lines, head+" struct")
		for field := range under.Fields() {
			if field.Exported() {
				lines = append(lines, "field "+obj.Name()+"."+field.Name()+" "+spell(field.Type()))
			}
		}
		if len(lines) > 1 && types.Comparable(named) {
			lines = append(lines, head+" is comparable")
		}
	default:
		lines = append(lines, head+" "+spell(under))
	}
	onValue := types.NewMethodSet(named)
	for m := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		receiver := obj.Name()
		if onValue.Lookup(obj.Pkg(), m.Obj().Name()) == nil {
			receiver = "*" + receiver
		}
		if m.Obj().Exported() {
			lines = append(lines, "method ("+receiver+") "+m.Obj().Name()+spellSignature(m.Type().(*types.Signature)))
		}
	}
	return lines
}

func spell(t types.Type) string {
	if sig, ok := t.(*types.Signature); ok {
		return "func" + spellSignature(sig)
	}
	return types.TypeString(t, (*types.Package).Name)
}

func spellInterface(iface *types.Interface) string {
	if !iface.IsMethodSet() {
		return spell(iface)
	}
	var methods []string
	for m := range iface.Methods() {
		methods = append(methods, m.Name()+spellSignature(m.Signature()))
	}
	return "interface{" + strings.Join(methods, "; ") + "}"
}

// spellSignature leaves out the names of parameters, which are free to change.
func spellSignature(sig *types.Signature) string {
	list := func(tuple *types.Tuple, variadic bool) string {
		var spelled []string
		for v := range tuple.Variables() {
			spelled = append(spelled, spell(v.Type()))
		}
		if last := len(spelled) - 1; variadic {
			spelled[last] = "..." + strings.TrimPrefix(spelled[last], "[]")
		}
		return "(" + strings.Join(spelled, ", ") + ")"
	}
	return spellTypeParams(sig.TypeParams()) + list(sig.Params(), sig.Variadic()) + strings.TrimSuffix(" "+list(sig.Results(), false), " ()")
}

func spellTypeParams(params *types.TypeParamList) string {
	var spelled []string
	for p := range params.TypeParams() {
		spelled = append(spelled, p.Obj().Name()+" "+spell(p.Constraint()))
	}
	return strings.TrimSuffix("["+strings.Join(spelled, ", ")+"]", "[]")
}
