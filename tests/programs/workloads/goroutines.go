package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"os/user"
	"runtime"
	"syscall"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.URL.Path)
	}))
	defer server.Close()
	lengths := make(chan int)
	for i := 0; i < 100; i++ {
		go func(i int) {
			response := must(http.Get(fmt.Sprint(server.URL, "/", i)))
			defer response.Body.Close()
			lengths <- len(must(io.ReadAll(response.Body)))
		}(i)
	}
	total := 0
	for i := 0; i < 100; i++ {
		total += <-lengths
	}
	runtime.GC()

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	child := must(exec.Command("sh", "-c", "kill -USR1 $PPID; printf child").Output())
	fmt.Println(total, string(child), <-signals, runtime.NumCPU(), must(user.Current()).Username != "")
}
