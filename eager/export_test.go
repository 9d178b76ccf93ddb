package eager

import (
	"maps"
	"slices"
)

// Definition lets tests make up calls for a registered op.
func (c *Context) Definition(name string) OpDef { return c.rt.op(name).OpDef }

// AllOps is Ops with those that exist only for gradients.
func (c *Context) AllOps() []string { return slices.Sorted(maps.Keys(c.rt.ops)) }

// Components names the component devices, in order.
func (p *Parallel) Components() []string { return deviceNames(p.components) }
