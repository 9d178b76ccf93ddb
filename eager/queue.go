package eager

import "sync"

// queueLength bounds how far a program can run ahead of a device, and so the
// memory that waiting ops keep alive.
const queueLength = 1024

// queue runs jobs one at a time, in order, on a goroutine that exists only while
// there are some. A job waits only for jobs added before it, to any queue, so
// queues cannot deadlock.
type queue struct {
	mu      sync.Mutex
	jobs    chan func()
	pending int
}

func (q *queue) add(job func()) {
	q.mu.Lock()
	if q.jobs == nil {
		q.jobs = make(chan func(), queueLength)
	}
	if q.pending++; q.pending == 1 {
		go q.work()
	}
	q.mu.Unlock()
	q.jobs <- job
}

func (q *queue) work() {
	for more := true; more; {
		(<-q.jobs)()
		q.mu.Lock()
		q.pending--
		more = q.pending > 0
		q.mu.Unlock()
	}
}

// wait returns once the jobs added so far have run.
func (q *queue) wait() {
	q.mu.Lock()
	idle := q.pending == 0
	q.mu.Unlock()
	if !idle {
		done := make(chan struct{})
		q.add(func() { close(done) })
		<-done
	}
}
