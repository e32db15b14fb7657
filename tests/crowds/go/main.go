// Concurrent applications on database/sql's pool, for scripts/crowds. Each line of input is a run.
package main

import (
	"bufio"
	"database/sql"
	"fmt"
	"log"
	"math/rand"
	"net/url"
	"os"
	"strconv"
	"sync"
	"time"

	_ "github.com/microsoft/go-mssqldb"
)

var (
	db    *sql.DB
	mutex sync.Mutex
	pages []time.Duration
)

var applications = map[string]func(){
	// Fifteen bookings a second, each of which holds one of two rows for three more statements.
	"bookings": func() {
		arrivals(90, 15, func(n int) {
			transaction(func(tx *sql.Tx) {
				must(tx.Exec("UPDATE account SET n = n + 1 WHERE id = @p1", 1+n%2))
				read(tx, "SELECT n FROM item WHERE id = @p1", n)
				must(tx.Exec("INSERT INTO entry (account_id, n) VALUES (@p1, 0)", n))
			})
		})
	},
	// Twenty-five calls a second, each with from two to eight lookups and some work between them.
	"api": func() {
		arrivals(150, 25, func(n int) {
			read(db, "SELECT n FROM account WHERE id = @p1", 1+n%12)
			for item := range 1 + n*n%7 {
				time.Sleep(time.Duration(500+(n+item)*739%2500) * time.Microsecond)
				read(db, "SELECT n FROM item WHERE id = @p1", n+item)
			}
		})
	},
	// Twelve clerks, who each look at a screen for 400 ms before they ask for the next.
	"clerks": func() {
		together(12, func(clerk int, random *rand.Rand) {
			time.Sleep(time.Duration(random.Intn(400)) * time.Millisecond)
			for range 10 {
				page(func() {
					read(db, "SELECT n FROM account WHERE id = @p1", 1+clerk)
					for item := range 5 {
						read(db, "SELECT n FROM item WHERE id = @p1", clerk+item)
					}
				})
				time.Sleep(400 * time.Millisecond)
			}
		})
	},
	// Five workers take pictures from one queue, work on each for 5 to 25 ms, and save it.
	"thumbnails": func() {
		queue := make(chan int, 150)
		for n := range cap(queue) {
			queue <- n
		}
		close(queue)
		together(5, func(_ int, random *rand.Rand) {
			for n := range queue {
				read(db, "SELECT n FROM item WHERE id = @p1", n)
				time.Sleep(time.Duration(5+random.Intn(20)) * time.Millisecond)
				transaction(func(tx *sql.Tx) {
					must(tx.Exec("INSERT INTO entry (account_id, n) VALUES (@p1, 1)", n))
				})
			}
		})
	},
	// Eight workers share three connections, and each updates a row of its own.
	"meters": func() {
		together(8, func(meter int, _ *rand.Rand) {
			for range 20 {
				transaction(func(tx *sql.Tx) {
					read(tx, "SELECT n FROM account WHERE id = @p1", 1+meter)
					must(tx.Exec("UPDATE account SET n = n + 1 WHERE id = @p1", 1+meter))
				})
			}
		})
	},
	// Three sources are read side by side, and then merged for 30 ms, round after round.
	"merger": func() {
		for round := range 20 {
			together(3, func(source int, _ *rand.Rand) {
				for n := range 1 + (round*7+source*round+source*3)%8 {
					read(db, "SELECT n FROM item WHERE id = @p1", round+n)
				}
			})
			time.Sleep(30 * time.Millisecond)
		}
	},
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func read(on interface{ QueryRow(string, ...any) *sql.Row }, query string, id int) {
	var n int
	must(0, on.QueryRow(query, max(id, 1)).Scan(&n))
}

func transaction(work func(*sql.Tx)) {
	tx := must(db.Begin())
	work(tx)
	must(0, tx.Commit())
}

func together(count int, work func(int, *rand.Rand)) {
	var group sync.WaitGroup
	for n := range count {
		group.Go(func() { work(n, rand.New(rand.NewSource(int64(n)))) })
	}
	group.Wait()
}

func page(work func()) {
	arrived := time.Now()
	work()
	mutex.Lock()
	defer mutex.Unlock()
	pages = append(pages, time.Since(arrived))
}

func arrivals(count int, perSecond float64, work func(int)) {
	random, at, due := rand.New(rand.NewSource(7)), 0.0, make([]time.Duration, count)
	for n := range due {
		at += random.ExpFloat64() / perSecond
		due[n] = time.Duration(at * float64(time.Second))
	}
	together(count, func(n int, _ *rand.Rand) {
		time.Sleep(due[n])
		page(func() { work(n) })
	})
}

func main() {
	name, size, port, user, database := os.Args[1], must(strconv.Atoi(os.Args[2])), os.Args[3], os.Args[4], os.Args[5]
	options := url.Values{"database": {database}, "app name": {name}, "encrypt": {"disable"}}
	login := url.UserPassword(user, os.Getenv("SQLHOP_PASSWORD"))
	address := url.URL{Scheme: "sqlserver", User: login, Host: "127.0.0.1:" + port, RawQuery: options.Encode()}
	db = must(sql.Open("sqlserver", address.String()))
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		pages = nil
		began := time.Now()
		applications[name]()
		var waited time.Duration
		for _, wait := range pages {
			waited += wait
		}
		fmt.Printf(`{"span_s": %f, "pages": %d, "pages_s": %f}`+"\n", time.Since(began).Seconds(), len(pages), waited.Seconds())
	}
}
