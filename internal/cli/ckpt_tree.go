package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// maxTreeDepth keeps the indentation of absurd names from growing quadratically.
const maxTreeDepth = 32

// A nameTree groups tensors by the parts of their real names.
type nameTree struct {
	total    totalJSON
	leaf     string // the dtype and shape of a tensor with just this name
	children map[string]*nameTree
}

// printTensorTree shows depth levels, or all for 0.
func (a *app) printTensorTree(tensors []listedTensor, depth int) {
	var root nameTree
	for _, t := range tensors {
		root.add(t)
	}
	rows := root.rows(nil, "", cmp.Or(depth, maxTreeDepth), root.total.Bytes, true)
	a.out.table([]column{
		{title: "NAME"}, {title: "SIZE", right: true}, {title: "SHARE", right: true}, {title: "PARAMETERS", right: true}, {title: "TYPE"},
	}, rows)
}

func (n *nameTree) add(t listedTensor) {
	separator := "/"
	if !strings.Contains(t.role.Name, "/") {
		separator = "." // as PyTorch names go
	}
	parts := strings.SplitN(t.role.Name, separator, maxTreeDepth-1)
	if t.role.Optimizer {
		parts = slices.Insert(parts, 0, "(optimizer)")
	}
	n.total.add(t.Entry)
	for _, part := range parts {
		if n.children == nil {
			n.children = map[string]*nameTree{}
		}
		if n.children[part] == nil {
			n.children[part] = &nameTree{}
		}
		n = n.children[part]
		n.total.add(t.Entry)
	}
	n.leaf = t.DType.String() + t.Shape.String()
}

func (n *nameTree) rows(rows [][]string, indent string, depth int, allBytes int64, top bool) [][]string {
	// Shorter names first puts layer 2 before layer 10.
	names := slices.SortedFunc(maps.Keys(n.children), func(a, b string) int {
		return cmp.Or(strings.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), len(a)-len(b), strings.Compare(a, b))
	})
	for i, name := range names {
		branch, below := "├─ ", "│  "
		if top {
			branch, below = "", ""
		} else if i == len(names)-1 {
			branch, below = "└─ ", "   "
		}
		child := n.children[name]
		share := fmt.Sprintf("%.1f%%", 100*float64(child.total.Bytes)/float64(max(allBytes, 1)))
		rows = append(rows, []string{indent + branch + name, byteSize(child.total.Bytes), share, humanize.Comma(child.total.Parameters), child.leaf})
		if depth > 1 {
			rows = child.rows(rows, indent+below, depth-1, allBytes, false)
		}
	}
	return rows
}

const digits = "0123456789"
