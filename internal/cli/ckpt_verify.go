package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/checkpoint"
)

func (a *app) ckptVerifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify CHECKPOINT...",
		Short: "Check every tensor against its checksum",
		Long: `Read every tensor, check it against its checksum, and list each bad one with
its file, offset and cause. Damage gives exit code 4, and a missing file 3.

A safetensors file that tffs did not write has no checksums. Its structure is
checked, and the result says that its values could not be.`,
		Example: "  tffs ckpt verify gs://my-bucket/run",
		Args:    argCount(1, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			seen := map[string]bool{} // a shell's run/* names each checkpoint once for every file
			for _, uri := range args {
				a.report(a.withCheckpoint(ctx, uri, func(r *checkpoint.Reader) error {
					if seen[r.URI()] {
						return nil
					}
					seen[r.URI()] = true
					return a.ckptVerify(ctx, r)
				}))
			}
			return ctx.Err()
		},
	}
}

type verifyJSON struct {
	URI        jsonText      `json:"uri"`
	OK         bool          `json:"ok"`
	Verified   int           `json:"verified"`
	Unverified []jsonText    `json:"unverified"`
	Problems   []problemJSON `json:"problems"`
	Notes      []jsonText    `json:"notes"`
}

type problemJSON struct {
	Tensor jsonText `json:"tensor"`
	File   jsonText `json:"file"`
	Offset int64    `json:"offset"`
	Error  jsonText `json:"error"`
}

func (a *app) ckptVerify(ctx context.Context, r *checkpoint.Reader) error {
	bar := a.startProgress("verify")
	report, err := r.Verify(ctx, &checkpoint.VerifyOptions{Budget: streamBudget, Progress: bar.set})
	bar.close()
	if report == nil {
		return err
	}
	if a.json {
		doc := verifyJSON{jsonText(r.URI()), err == nil, report.Verified, jsonTexts(report.Unverified), []problemJSON{}, jsonTexts(report.Notes)}
		for _, p := range report.Problems {
			doc.Problems = append(doc.Problems, problemJSON{jsonText(p.Tensor), jsonText(p.File), p.Offset, jsonText(p.Err.Error())})
		}
		a.out.json(doc)
		return err
	}
	for _, p := range report.Problems {
		a.out.printf("bad: %s\n", p)
	}
	a.out.printf("%s: %s verified", r.URI(), count(int64(report.Verified), "tensor"))
	if n := len(report.Unverified); n > 0 {
		a.out.printf(", %d not verified", n)
	}
	if n := len(report.Problems); n > 0 {
		a.out.printf(", %d bad", n)
	}
	a.out.printf("\n")
	for _, note := range report.Notes {
		a.out.printf("note: %s\n", note)
	}
	return err
}

// jsonTexts is never nil, so that a list is always a list.
func jsonTexts(texts []string) []jsonText {
	out := make([]jsonText, len(texts))
	for i, s := range texts {
		out[i] = jsonText(s)
	}
	return out
}
