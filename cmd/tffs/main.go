// Command tffs works with files and checkpoints on a local disk and in Google
// Cloud Storage. Run "tffs help" for its commands.
package main

import (
	"os"

	"github.com/tffs/tffs/internal/cli"
)

func main() { os.Exit(cli.Main()) }
