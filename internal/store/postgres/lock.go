package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// lock puts the transactions that write in one order, across all replicas. The number is "autosign" in ASCII.
const lock = `select pg_advisory_xact_lock(x'6175746f7369676e'::bigint)`

// timedOut knows the end of lock_timeout, and of a site's own shorter statement_timeout.
func timedOut(err error) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (failure.Code == "55P03" || failure.Code == "57014")
}

// evict ends the lock's holder if its client has stalled in the middle of a round trip, which none of the
// database's timeouts covers: the session is not idle, and a frozen host still answers keepalives.
// One that waits for a disk or a standby is left alone.
const evict = `
	select count(pg_terminate_backend(pid)) > 0 from pg_locks join pg_stat_activity using (pid)
	where locktype = 'advisory' and (classid, objid, objsubid) = (x'6175746f'::int, x'7369676e'::int, 1) and granted
	and datname = current_database() and state = 'active' and wait_event_type = 'Client' and state_change < now() - interval '10s'`

// transact runs a transaction under the writers' lock, in two round trips. It may call read more than once.
func (s *Store) transact(ctx context.Context, read func(*pgx.Batch), write func(*pgx.Batch) error) error {
	for {
		locked := false
		err := s.attempt(ctx, read, func(writes *pgx.Batch) error {
			locked = true
			return write(writes)
		})
		if locked || !timedOut(err) {
			return err
		}
		var freed bool
		if evictErr := one(ctx, s.pool, evict).Scan(&freed); !freed {
			return errors.Join(err, evictErr)
		}
	}
}

func (s *Store) attempt(ctx context.Context, read func(*pgx.Batch), write func(*pgx.Batch) error) error {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // which closes a connection that is still in its transaction
	var reads, writes pgx.Batch
	reads.Queue("begin")
	reads.Queue(lock)
	read(&reads)
	if err := conn.SendBatch(ctx, &reads).Close(); err != nil {
		return err
	}
	if err := write(&writes); err != nil {
		return err
	}
	writes.Queue("commit")
	return conn.SendBatch(ctx, &writes).Close()
}
