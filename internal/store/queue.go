package store

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
)

const (
	maxBatch = 256
	// Beyond fullEnough, a commit's own cost is too small a share to wait for more.
	fullEnough = 32
)

// A Job is one caller's share of a batch.
type Job[Work any] struct {
	Work Work
	// Err fails this job alone.
	Err  error
	done chan struct{}
}

// A Queue is an engine's one writer. It commits whatever queued during the last commit, and so needs no timer.
type Queue[Work any] struct {
	jobs    chan *Job[Work]
	closing chan struct{}
	writer  sync.WaitGroup
}

// NewQueue starts a writer. An error from commit fails the whole batch, since a refusal may rest on an earlier job's write.
func NewQueue[Work any](commit func([]*Job[Work]) error) *Queue[Work] {
	q := &Queue[Work]{jobs: make(chan *Job[Work]), closing: make(chan struct{})}
	q.writer.Go(func() {
		for batch := q.next(); batch != nil; batch = q.next() {
			err := commit(batch)
			for _, j := range batch {
				j.Err = cmp.Or(err, j.Err)
				close(j.done)
			}
		}
	})
	return q
}

func (q *Queue[Work]) next() (batch []*Job[Work]) {
	select {
	case j := <-q.jobs:
		batch = append(batch, j)
	case <-q.closing:
		return nil
	}
	for before := 0; len(batch) < maxBatch; {
		select {
		case j := <-q.jobs:
			batch = append(batch, j)
		default:
			if len(batch) == before || len(batch) >= fullEnough {
				return batch
			}
			// In a storm, this lets requests that are nearly done share the syncs. Otherwise it returns at once.
			before = len(batch)
			runtime.Gosched()
		}
	}
	return batch
}

// Do joins the next batch. Once it has, it waits for the outcome even if ctx ends.
func (q *Queue[Work]) Do(ctx context.Context, work Work) error {
	j := &Job[Work]{Work: work, done: make(chan struct{})}
	select {
	case q.jobs <- j:
		<-j.done
		return j.Err
	case <-ctx.Done():
		return ctx.Err()
	case <-q.closing:
		return errors.New("the store is closed")
	}
}

// Closing is closed once Close has been called.
func (q *Queue[Work]) Closing() <-chan struct{} { return q.closing }

// Close lets the batch under way finish.
func (q *Queue[Work]) Close() {
	close(q.closing)
	q.writer.Wait()
}
