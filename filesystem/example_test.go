package filesystem_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/memory"
)

func memoryFS() *filesystem.FS {
	fsys := filesystem.New()
	if err := fsys.Register("mem", memory.New(nil)); err != nil {
		log.Fatal(err)
	}
	return fsys
}

func ExampleFS_Create() {
	ctx, fsys := context.Background(), memoryFS()
	defer fsys.Close()

	claim := func(uri string, src io.Reader) error {
		w, err := fsys.Create(ctx, uri, &filesystem.CreateOptions{If: filesystem.IfAbsent()})
		if err != nil {
			return err
		}
		defer w.Abort()
		if _, err := io.Copy(w, src); err != nil {
			return err
		}
		_, err = w.Commit()
		return err
	}
	fmt.Println(claim("mem://run/owner", strings.NewReader("host 1")))
	fmt.Println(errors.Is(claim("mem://run/owner", strings.NewReader("host 2")), filesystem.ErrPrecondition))
	// Output:
	// <nil>
	// true
}

func ExampleFile_ReadRanges() {
	ctx, fsys := context.Background(), memoryFS()
	defer fsys.Close()
	if _, err := fsys.WriteFile(ctx, "mem://run/data", []byte("head....tail"), nil); err != nil {
		log.Fatal(err)
	}

	f, err := fsys.Open(ctx, "mem://run/data", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer f.Close()
	head, tail := make([]byte, 4), make([]byte, 4)
	if _, err := f.ReadRanges(ctx, []filesystem.Range{{Offset: 8, Data: tail}, {Offset: 0, Data: head}}); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s %s\n", head, tail)
	// Output: head tail
}

func ExampleFS_Glob() {
	ctx, fsys := context.Background(), memoryFS()
	defer fsys.Close()
	for _, name := range []string{"a/ckpt-1.index", "a/ckpt-1.data-00000-of-00001", "b/old/ckpt-7.index"} {
		if _, err := fsys.WriteFile(ctx, filesystem.Join("mem://runs", name), nil, nil); err != nil {
			log.Fatal(err)
		}
	}

	for info, err := range fsys.Glob(ctx, "mem://runs/**/*.index", nil) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(info.URI)
	}
	// Output:
	// mem://runs/a/ckpt-1.index
	// mem://runs/b/old/ckpt-7.index
}
