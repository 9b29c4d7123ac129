package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/autosignca/autosign-ca/internal/journal"
	"github.com/autosignca/autosign-ca/internal/store"
)

const (
	pruneStep = 1000
	// writePatience outlasts the session's lock_timeout. A large batch gets perRecord more.
	writePatience = 30 * time.Second
	perRecord     = time.Millisecond
	// lookUpFor is how long a commit of unknown outcome waits for the database to come back.
	lookUpFor   = 30 * time.Second
	lookUpPause = 200 * time.Millisecond
)

type job = store.Job[store.Change]

// Commit joins the writer's next transaction.
func (s *Store) Commit(ctx context.Context, c store.Change) error { return s.queue.Do(ctx, c) }

// commit is the commit point. Only the writer calls it.
func (s *Store) commit(jobs []*job) error {
	changes, limit := column(jobs, func(j *job) store.Change { return j.Work }), writePatience
	for _, c := range changes {
		limit += perRecord * time.Duration(len(c.Nodes)+len(c.Tokens)+len(c.Revocations)+len(c.Events))
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()

	s.batches++
	var b *batch
	sent := false
	err := s.transact(ctx, func(reads *pgx.Batch) {
		if limit > writePatience+time.Second { // encoding so much must not pass for a frozen replica
			reads.Queue(`select set_config('idle_in_transaction_session_timeout', $1, true)`, fmt.Sprint(limit.Milliseconds()))
		}
		b = readBatch(reads, changes)
	}, func(writes *pgx.Batch) error {
		accepted := false
		for _, j := range jobs {
			j.Err = b.add(j.Work)
			accepted = accepted || j.Err == nil
		}
		if err := b.write(writes); err != nil || !accepted {
			return err
		}
		writes.Queue(`insert into ca_writers (id, batch) values ($1, $2) on conflict (id) do update set batch = $2, at = now()`, s.id, s.batches)
		sent = true
		return nil
	})
	if err != nil && sent {
		return s.lookUp(err)
	} else if err != nil {
		return notStored(err)
	}
	return nil
}

func notStored(cause error) error { return fmt.Errorf("the database stored nothing: %w", cause) }

// lookUp finds out whether the latest batch was stored, after cause hid its outcome.
// Once we have the lock, that transaction has ended one way or the other. The look-up
// writes too, so that its own commit proves that the standbys have all that came before.
func (s *Store) lookUp(cause error) error {
	ctx, cancel := context.WithTimeout(context.Background(), lookUpFor)
	defer cancel()
	for {
		var stored bool
		err := s.transact(ctx, func(reads *pgx.Batch) {
			reads.Queue(`insert into ca_writers (id, batch) values ($1, 0) on conflict (id) do update set at = now() returning batch = $2`, s.id, s.batches).
				QueryRow(func(row pgx.Row) error { return row.Scan(&stored) })
		}, func(*pgx.Batch) error { return nil })
		if err == nil && stored {
			return nil
		} else if err == nil {
			return notStored(cause)
		}
		select {
		case <-time.After(lookUpPause):
			continue
		case <-ctx.Done():
		case <-s.queue.Closing():
		}
		return fmt.Errorf("a commit may or may not have been stored (%w), and the database could not be asked: %w", cause, err)
	}
}

// Prune works in steps, between which others commit.
func (s *Store) Prune(ctx context.Context, now time.Time) error {
	for {
		if pruned, err := s.prune(ctx, now); err != nil || pruned < pruneStep {
			return err
		}
	}
}

func (s *Store) prune(ctx context.Context, now time.Time) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	var b *batch
	var gone []journal.Entry
	err := s.transact(ctx, func(reads *pgx.Batch) {
		b = readBatch(reads, nil)
		reads.Queue(`delete from ca_writers where at < now() - interval '7 days'`)
		reads.Queue(`delete from ca_tokens where key = any(array(select key from ca_tokens where prune_at <= $1 limit $2)) returning record`, now.Unix(), pruneStep).
			Query(func(rows pgx.Rows) (err error) {
				gone, err = pgx.CollectRows(rows, rowTo[journal.Entry])
				return err
			})
	}, func(writes *pgx.Batch) error {
		for _, e := range gone {
			b.head.marks = b.head.marks.Forget(e)
		}
		return b.write(writes)
	})
	return len(gone), err
}
