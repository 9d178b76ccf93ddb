package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tffs/tffs/bench/internal/report"
	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/plugins"
	"github.com/tffs/tffs/tensor"
)

//go:embed peers.py
var peersScript string

// python returns the command that runs peers.py.
func (h *harness) python() []string { return []string{os.Getenv("TFFS_PYTHON"), "-c", peersScript} }

func (h *harness) caFile() string { return filepath.Join(h.scratch, "ca.pem") }

// environment is built from nothing, so that no tool sees the user's
// credentials or settings, and every probe for more is off.
func (h *harness) environment(tool string) []string {
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.scratch, "TMPDIR=" + h.scratch, "NO_GCE_CHECK=true"}
	url := "http://127.0.0.1:0" // until the server runs, nothing may connect
	if h.server != nil {
		url = h.server.url
	}
	switch tool {
	case report.Tffs:
		return slices.Concat(env, h.env, []string{"STORAGE_EMULATOR_HOST=" + url})
	case tensorflow: // its host names are built in, so it goes through gcslink's proxy
		return append(env, "GOOGLE_AUTH_TOKEN_FOR_TESTING=none", "https_proxy="+url, "CURL_CA_BUNDLE="+h.caFile())
	case rclone:
		return append(env, "RCLONE_CONFIG="+os.DevNull, "RCLONE_CONFIG_G_TYPE=gcs",
			"RCLONE_CONFIG_G_ANONYMOUS=true", "RCLONE_CONFIG_G_ENDPOINT="+url+"/storage/v1/")
	case gcloud:
		return append(env, "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE="+url+"/storage/v1/",
			"CLOUDSDK_AUTH_DISABLE_CREDENTIALS=true", "CLOUDSDK_CORE_CHECK_GCE_METADATA=false", "CLOUDSDK_CORE_PROJECT=bench",
			"CLOUDSDK_CORE_DISABLE_USAGE_REPORTING=true", "CLOUDSDK_CORE_DISABLE_PROMPTS=1",
			"CLOUDSDK_SURVEY_DISABLE_PROMPTS=true", "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK=true")
	}
	return append(env, "STORAGE_EMULATOR_HOST="+url)
}

// ask runs a peer outside any measurement and returns its output.
func (h *harness) ask(ctx context.Context, tool string, stdin io.Reader, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stdin, cmd.Stderr = h.environment(tool), stdin, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", args[0], err, &stderr)
	}
	return out, nil
}

// findPeers records the version of each peer that can run.
func (h *harness) findPeers(ctx context.Context) error {
	h.installed = map[string]string{}
	if !h.isolated {
		return nil
	}
	if os.Getenv("TFFS_PYTHON") != "" {
		out, err := h.ask(ctx, gcsfs, nil, append(h.python(), "versions")...)
		if err != nil {
			return fmt.Errorf("TFFS_PYTHON: %w", err)
		}
		if err := json.Unmarshal(out, &h.installed); err != nil {
			return err
		}
	}
	for _, tool := range []string{rclone, gcloud} {
		if _, err := exec.LookPath(tool); err != nil || !h.tools.has(tool) {
			continue
		}
		out, err := h.ask(ctx, tool, nil, tool, "version")
		if err != nil {
			return err
		}
		h.installed[tool] = string(regexp.MustCompile(`\d+(\.\d+)+`).Find(out))
	}
	for _, tool := range peerNames() {
		if _, ok := h.installed[tool]; !ok && h.tools.has(tool) {
			log.Printf("skipping %s: it is not on PATH or in $TFFS_PYTHON", tool)
		}
	}
	return nil
}

func peerNames() []string { return []string{tensorflow, safetensors, gcsfs, rclone, gcloud} }

// saveWorkload has the format's own library write it, if that is installed, so
// that tffs is not measured on a layout of its own choosing.
func (h *harness) saveWorkload(ctx context.Context, path string, tensors map[string]*tensor.Tensor) (string, error) {
	owner := tensorflow
	if strings.HasSuffix(path, ".safetensors") {
		owner = safetensors
	}
	if _, ok := h.installed[owner]; !ok {
		fsys, err := plugins.NewFS(nil)
		if err != nil {
			return "", err
		}
		defer fsys.Close()
		return report.Tffs, checkpoint.Save(ctx, fsys, path, tensors, nil)
	}
	shapes := map[string]tensor.Shape{}
	var data []io.Reader
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		shapes[name] = tensors[name].Shape()
		data = append(data, bytes.NewReader(tensors[name].Bytes()))
	}
	header, err := json.Marshal(shapes)
	if err != nil {
		return "", err
	}
	stdin := io.MultiReader(bytes.NewReader(append(header, '\n')), io.MultiReader(data...))
	_, err = h.ask(ctx, owner, stdin, append(h.python(), "write", path)...)
	return owner, err
}
