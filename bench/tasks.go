package main

import (
	"cmp"
	"slices"

	"github.com/tffs/tffs/bench/internal/report"
	"github.com/tffs/tffs/bench/internal/workload"
)

// A task is one job that several contenders do.
type task struct {
	name, title string
	kind        workload.Kind
	// links are those the task runs on. Peers run on the first only.
	links []string
	// trips is the round trips that must follow one another, for the floor.
	trips int
	// light marks a task that does not move its workload's bytes.
	light bool
	// scales adds a run of tffs at a tenth of the size.
	scales bool
	tenth  bool
	check  check

	contenders []contender
}

// A contender is one tool with one setting.
type contender struct {
	tool, setting string
	// command is split at spaces. Its first word is "lib" for a worker, "py" for
	// peers.py, or a program. In the others these are replaced:
	//
	//	{local}, {gs}, {key}   the workload as a path, a URI, and a URI without its scheme
	//	{dir}, {out}, {outkey} an empty folder in the same three forms
	//	{output}               the file that takes a listing
	command string
	env     []string
}

func tffs(command string) contender { return contender{report.Tffs, report.Default, command, nil} }

func plain(tool, command string) contender { return contender{tool, report.Default, command, nil} }

func tuned(tool, command string, env ...string) contender {
	return contender{tool, report.Tuned, command, env}
}

const (
	tensorflow  = report.TensorFlow
	safetensors = "safetensors"
	gcsfs       = "gcsfs"
	rclone      = report.Rclone
	gcloud      = "gcloud"
)

func allTasks() []task {
	var tasks []task
	for _, t := range slices.Concat(checkpointTasks(), localTasks(), copyTasks(), streamTasks()) {
		if t.links == nil {
			t.links = []string{report.DefaultLink}
		}
		tasks = append(tasks, t)
		if t.scales {
			t.name, t.title, t.tenth = t.name+report.Tenth, t.title+", a tenth of the size", true
			t.links, t.contenders = t.links[:1], t.contenders[:1]
			tasks = append(tasks, t)
		}
	}
	return tasks
}

func everyLink(more ...string) []string {
	return append([]string{report.DefaultLink, report.SlowLink, report.FastLink, report.StragglerLink}, more...)
}

func checkpointTasks() []task {
	return []task{{
		name: "load-w1", title: "Load W1 from gs://", kind: workload.W1,
		links: everyLink(), trips: 2, scales: true, check: loaded,
		contenders: []contender{
			tffs("lib load {gs}"),
			plain(tensorflow, "py tf_get {gs}"),
			// Only RestoreV2 with threads reads in parallel, and only the block cache makes that pay.
			tuned(tensorflow, "py tf_restore {gs} 32", "GCS_READ_CACHE_BLOCK_SIZE_MB=16", "GCS_READ_CACHE_MAX_SIZE_MB=512"),
		},
	}, {
		name: "load-w1st", title: "Load W1 from gs://, as safetensors", kind: workload.W1Safetensors,
		trips: 2, check: loaded,
		contenders: []contender{tffs("lib load {gs}")},
	}, {
		name: "load-w2", title: "Load W2 from gs://", kind: workload.W2,
		trips: 2, scales: true, check: loaded,
		// For many small tensors no setting helps, and RestoreV2 is slower than get_tensor.
		contenders: []contender{tffs("lib load {gs}"), plain(tensorflow, "py tf_get {gs}")},
	}, {
		name: "names-w1", title: "List W1's tensors", kind: workload.W1,
		trips: 1, light: true, check: named,
		contenders: []contender{tffs("lib names {gs}"), plain(tensorflow, "py tf_names {gs}")},
	}, {
		name: "one-w1", title: "Read one small tensor of W1", kind: workload.W1,
		trips: 2, light: true, check: loadedSmall,
		contenders: []contender{
			tffs("lib one {gs} " + workload.SmallTensor),
			plain(tensorflow, "py tf_one {gs} "+workload.SmallTensor),
			tuned(tensorflow, "py tf_one {gs} "+workload.SmallTensor, "GCS_READ_CACHE_BLOCK_SIZE_MB=1"),
		},
	}, {
		name: "save-w1", title: "Save W1 to gs://", kind: workload.W1,
		links: everyLink(report.NoMoveLink), trips: 3, scales: true, check: savedAt("{out}/ckpt"),
		contenders: []contender{tffs("lib save {local} {out}/ckpt"), plain(tensorflow, "py tf_save {local} {out}/ckpt")},
	}, {
		name: "verify-w1", title: "tffs ckpt verify of W1", kind: workload.W1,
		trips: 2, scales: true, check: fetchedAll,
		contenders: []contender{tffs("tffs ckpt verify {gs}")},
	}}
}

func localTasks() []task {
	disk := []string{report.Disk}
	return []task{{
		name: "local-load-w1", title: "Load W1 from a warm disk", kind: workload.W1,
		links: disk, scales: true, check: loaded,
		contenders: []contender{
			tffs("lib load {local}"), plain(tensorflow, "py tf_get {local}"), tuned(tensorflow, "py tf_restore {local} 2"),
		},
	}, {
		name: "local-load-w1st", title: "Load W1 from a warm disk, as safetensors", kind: workload.W1Safetensors,
		links: disk, check: loaded,
		contenders: []contender{tffs("lib load {local}"), plain(safetensors, "py safetensors_load {local}")},
	}, {
		name: "local-load-w2", title: "Load W2 from a warm disk", kind: workload.W2,
		links: disk, scales: true, check: loaded,
		contenders: []contender{tffs("lib load {local}"), plain(tensorflow, "py tf_get {local}")},
	}, {
		name: "local-save-w1", title: "Save W1 to disk, with fsync", kind: workload.W1,
		links: disk, check: savedAt("{dir}/ckpt"),
		contenders: []contender{tffs("lib save {local} {dir}/ckpt"), plain(tensorflow, "py tf_save {local} {dir}/ckpt")},
	}, {
		name: "local-save-w2", title: "Save W2 to disk, with fsync", kind: workload.W2,
		links: disk, scales: true, check: savedAt("{dir}/ckpt"),
		contenders: []contender{tffs("lib save {local} {dir}/ckpt")},
	}}
}

func copyTasks() []task {
	sliced := []string{
		"CLOUDSDK_STORAGE_PROCESS_COUNT=2", "CLOUDSDK_STORAGE_THREAD_COUNT=8",
		"CLOUDSDK_STORAGE_SLICED_OBJECT_DOWNLOAD_MAX_COMPONENTS=16",
		"CLOUDSDK_STORAGE_PARALLEL_COMPOSITE_UPLOAD_ENABLED=true", "CLOUDSDK_STORAGE_PARALLEL_COMPOSITE_UPLOAD_COMPONENT_SIZE=64Mi",
	}
	stragglers := []string{report.DefaultLink, report.StragglerLink}
	return []task{{
		name: "cp-down", title: "Copy W3 down", kind: workload.W3,
		links: everyLink(), trips: 1, scales: true, check: downloaded,
		contenders: []contender{
			tffs("tffs cp {gs} {dir}/big.bin"),
			plain(gcloud, "gcloud storage cp {gs} {dir}/"),
			tuned(gcloud, "gcloud storage cp {gs} {dir}/", sliced...),
			plain(rclone, "rclone copy g:{key} {dir}"),
			tuned(rclone, "rclone copy g:{key} {dir} --multi-thread-streams 16 --multi-thread-chunk-size 64M"),
			plain(gcsfs, "py gcsfs_copy get {key} {dir}/big.bin"),
		},
	}, {
		name: "cp-up", title: "Copy W3 up", kind: workload.W3,
		links: everyLink(), trips: 2, scales: true, check: uploaded,
		contenders: []contender{
			tffs("tffs cp {local} {out}/big.bin"),
			plain(gcloud, "gcloud storage cp {local} {out}/"),
			tuned(gcloud, "gcloud storage cp {local} {out}/", sliced...),
			plain(rclone, "rclone copy {local} g:{outkey}"),
			plain(gcsfs, "py gcsfs_copy put {local} {outkey}/big.bin"),
		},
	}, {
		name: "tree-down", title: "Copy W4 down", kind: workload.W4,
		links: stragglers, trips: 3, check: downloaded,
		contenders: []contender{
			tffs("tffs cp -r {gs} {dir}"),
			plain(gcloud, "gcloud storage cp -r {gs} {dir}/"),
			plain(rclone, "rclone copy g:{key} {dir}"),
			tuned(rclone, "rclone copy g:{key} {dir} --transfers 256 --checkers 256 --fast-list"),
			plain(gcsfs, "py gcsfs_copy get {key}/ {dir}/"),
		},
	}, {
		name: "tree-up", title: "Copy W4 up", kind: workload.W4,
		links: stragglers, trips: 1, check: uploaded,
		contenders: []contender{
			tffs("tffs cp -r {local} {out}"),
			plain(gcloud, "gcloud storage cp -r {local} {out}/"),
			plain(rclone, "rclone copy {local} g:{outkey}"),
			// More transfers take gigabytes of memory, and longer.
			tuned(rclone, "rclone copy {local} g:{outkey} --transfers 32 --no-check-dest --gcs-no-check-bucket"),
			plain(gcsfs, "py gcsfs_copy put {local}/ {outkey}/"),
		},
	}, {
		name: "ls", title: "List W5", kind: workload.W5,
		trips: 2, light: true, scales: true, check: listed,
		contenders: []contender{
			tffs("tffs ls -r {gs}"),
			plain(gcloud, "gcloud storage ls {gs}/**"),
			plain(rclone, "rclone lsf -R --files-only g:{key}"),
			tuned(rclone, "rclone lsf -R --files-only g:{key} --disable ListR --checkers 64"),
			plain(gcsfs, "py gcsfs_find {output} {key}"),
			plain(tensorflow, "py tf_glob {output} {gs}/*/*"),
		},
	}}
}

func streamTasks() []task {
	return []task{{
		name: "cat", title: "tffs cat of W3", kind: workload.W3,
		trips: 1, scales: true, check: printed,
		contenders: []contender{tffs("tffs cat {gs}")},
	}, {
		name: "read-at", title: "Read W3 in 64 KiB steps, by ReadAt", kind: workload.W3,
		trips: 1, check: loaded,
		contenders: []contender{tffs("lib read-at {gs}")},
	}, {
		name: "read-stream", title: "Read W3 in 64 KiB steps, by a Reader", kind: workload.W3,
		trips: 1, check: loaded,
		contenders: []contender{tffs("lib read-stream {gs}")},
	}, {
		name: "read-cached", title: "Reread from the block cache", kind: workload.W3,
		light:      true, // the worker compares every read itself
		contenders: []contender{tffs("lib read-cached {gs} {local}")},
	}, {
		name: "write", title: "Stream W3 up, size unknown", kind: workload.W3,
		trips: 2, scales: true, check: streamed,
		contenders: []contender{tffs("lib write {local} {out} 1")},
	}, {
		name: "write-many", title: "Stream W3 up through 64 writers", kind: workload.W3,
		trips: 1, check: streamed,
		contenders: []contender{tffs("lib write {local} {out} 64")},
	}}
}

func (t *task) workload(scale float64) workload.Workload {
	if t.tenth {
		scale /= 10
	}
	return workload.Workload{Kind: t.kind, Scale: scale}
}

// floor is the least time in which a link could carry the task, or 0 if only
// the machine limits it.
func (t *task) floor(l link, m workload.Manifest) float64 {
	if t.light {
		m.Bytes = 0
	} else if l.TotalMiB == 0 {
		return 0
	}
	return float64(m.Bytes)/(1<<20)/cmp.Or(l.TotalMiB, 1) + float64(t.trips)*l.Latency.Seconds()
}
