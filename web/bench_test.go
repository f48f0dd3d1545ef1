package web

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/unwilt/unwilt/internal/report"
)

// busyScene has 100,000 events and as many lives, spread evenly over a week and over the credentials.
func busyScene(credentials int) *scene {
	c, lives := emptyScene(), 100_000/credentials
	for i := range credentials {
		c.addCredential("infra/kubeconfig.yaml", fmt.Sprint("user", i), 7*day/time.Duration(lives)*3/2, time.Second, lives)
	}
	for i := 0; i < len(c.lives); i += 20 { // Every twentieth life starts with an outage: 5,000 in all.
		c.was(c.lives[i].Subject, report.NotWorking, c.report.CheckedAt.Sub(c.lives[i].From), time.Second, "The server rejected it.")
	}
	return c
}

// cpuTime is that of server and client together. Unlike the clock, it says something on a busy machine too.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func benchmarkPaths(b *testing.B, c *scene, paths map[string]string) {
	s, _, _ := c.serve(b)
	*c = scene{}
	for name, path := range paths {
		b.Run(name, func(b *testing.B) {
			s.t = b
			size, before := 0, cpuTime(b)
			for b.Loop() {
				size = len(s.get(path))
			}
			b.ReportMetric(float64(size)/1000, "kB")
			b.ReportMetric((cpuTime(b)-before).Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
	}
}

func BenchmarkPage100k(b *testing.B) {
	for _, credentials := range []int{3, 50} {
		b.Run(fmt.Sprint(credentials, "credentials"), func(b *testing.B) {
			benchmarkPaths(b, busyScene(credentials), map[string]string{
				"hour": "/", "week": "/?range=7d", "weekAllLanes": "/?range=7d&lanes=all", "searchMisses": "/?range=7d&q=nowhere",
			})
		})
	}
}

func BenchmarkEvents100k(b *testing.B) {
	benchmarkPaths(b, busyScene(3), map[string]string{
		"newest":         "/api/v1/events",
		"thousand":       "/api/v1/events?limit=1000",
		"deepPage":       "/api/v1/events?before=500",
		"lastMinute":     "/api/v1/events?since=1m",
		"commonType":     "/api/v1/events?type=credential.*",
		"typeMisses":     "/api/v1/events?type=garden.*",
		"subjectMisses":  "/api/v1/events?subject=nobody",
		"severityMisses": "/api/v1/events?severity=error",
		"searchMisses":   "/api/v1/events?q=nowhere",
		"metrics":        "/metrics",
	})
}
