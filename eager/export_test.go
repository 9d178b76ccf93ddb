package eager

// Definition lets tests make up calls for a registered op.
func (c *Context) Definition(name string) OpDef { return c.rt.op(name).OpDef }
