package cli

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tffs/tffs/internal/apirecord"
	"github.com/tffs/tffs/plugins/gcs"
)

func TestCommandLineKeepsItsRecord(t *testing.T) {
	features := commandFeatures(newApp(nil, io.Discard, io.Discard).rootCommand())
	for meaning, code := range map[string]int{
		"done": exitOK, "failed": exitFailed, "usage": exitUsage, "not found": exitNotFound, "corrupt": exitCorrupt,
		"conflict": exitConflict, "found": exitFound, "interrupted": exitInterrupted, "closed pipe": exitClosedPipe,
	} {
		features = append(features, fmt.Sprintf("exit %d %s", code, meaning))
	}
	plugin, err := gcs.New(&gcs.Options{Getenv: func(name string) string {
		features = append(features, "environment "+name)
		return ""
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer plugin.Close()
	for _, s := range plugin.Settings() {
		features = append(features, "setting "+s.Name)
	}
	apirecord.Check(t, "cli.txt", append(features, jsonFeatures(t)...))
}

func commandFeatures(cmd *cobra.Command) []string {
	features := []string{"command " + cmd.CommandPath()}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		flag := fmt.Sprintf("flag %s --%s", cmd.CommandPath(), f.Name)
		features = append(features, flag+" "+f.Value.Type())
		if f.Shorthand != "" {
			features = append(features, flag+" is -"+f.Shorthand)
		}
	})
	for _, sub := range cmd.Commands() {
		features = append(features, commandFeatures(sub)...)
	}
	return features
}

// jsonFeatures lists the JSON fields of this package's structs, from its source.
func jsonFeatures(t *testing.T) (features []string) {
	files, _ := filepath.Glob("*.go")
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		owner := ""
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				owner = strings.TrimSuffix(spec.Name.Name, "JSON")
			} else if field, ok := node.(*ast.Field); ok && field.Tag != nil && !strings.HasSuffix(name, "_test.go") {
				key, _, _ := strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json"), ",")
				features = append(features, "json "+owner+"."+key)
			}
		}
	}
	return features
}
