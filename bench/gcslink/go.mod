module github.com/tffs/tffs/bench/gcslink

go 1.26.0
