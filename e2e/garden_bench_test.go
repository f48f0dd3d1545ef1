package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/unwilt/unwilt/internal/rig"
)

// feedBench is an applied root that Garden has cached, under the service.
type feedBench struct {
	*rig.Sandbox
	b      *testing.B
	garden *rig.GardenProject
	files  *fsnotify.Watcher
	// applied is the state of the first apply, whose url is "url-0".
	applied string
	count   int

	seconds        []float64
	plans, applies int
}

func newFeedBench(b *testing.B, autoApply bool) *feedBench {
	b.Helper()
	s := rig.New(b)
	writeGardenConfig(s, "initRoot: .", "version: null", fmt.Sprint("autoApply: ", autoApply))
	s.Write("main.tf", strings.Replace(conformanceCode, `"one"`, `"url-0"`, 1))
	root := s.Init(rig.Terraform, ".")
	root.Apply()
	f := &feedBench{Sandbox: s, b: b, garden: s.GardenProject("url"), applied: root.State()}
	f.garden.Deploy("dev")
	s.Watch()
	var err error
	if f.files, err = fsnotify.NewWatcher(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { f.files.Close() })
	if err := f.files.Add(filepath.Dir(f.garden.CacheFile())); err != nil {
		b.Fatal(err)
	}
	return f
}

// apply writes the state that an outside apply would, and times how long Garden's cache keeps the old value.
func (f *feedBench) apply() (url string) {
	f.b.Helper()
	old := f.Read(rig.TerraformCache)
	f.count++
	url = fmt.Sprint("url-", f.count)
	time.Sleep(500 * time.Millisecond) // so that the service is at rest, as it is before a real apply
	start := time.Now()
	f.Write("terraform.tfstate", strings.ReplaceAll(f.applied, "url-0", url))
	for {
		if content, _ := os.ReadFile(f.garden.CacheFile()); string(content) != old {
			f.seconds = append(f.seconds, time.Since(start).Seconds())
			return url
		}
		select {
		case <-f.files.Events:
		case <-time.After(rig.Patience):
			f.b.Fatal("the cache was left as it was")
		}
	}
}

func (f *feedBench) deploy(url string) {
	f.b.Helper()
	d := f.garden.Deploy("dev")
	if d.Outputs["url"] != url {
		f.b.Fatalf("the deploy got %v, want %s", d.Outputs, url)
	}
	f.plans, f.applies = f.plans+d.Plans, f.applies+d.Applies
}

// The peer is eviction, which is what unwilt does with the same project where autoApply is off.
func BenchmarkCorrectionAgainstEviction(b *testing.B) {
	own, peer := newFeedBench(b, true), newFeedBench(b, false)
	for b.Loop() {
		for range feedNumber(b, "UNWILT_TEST_ROUNDS", 100) {
			own.deploy(own.apply())
			url := peer.apply()
			peer.deploy(url)
			peer.garden.WriteCache("dev", rig.Outputs{"url": url}, time.Now()) // Garden caches no stack with a diff
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(percentile(own.seconds, 50)*1000, "median-ms")
	b.ReportMetric(percentile(own.seconds, 95)*1000, "p95-ms")
	b.ReportMetric(percentile(peer.seconds, 95)*1000, "peer-p95-ms")
	b.ReportMetric(percentile(own.seconds, 95)/percentile(peer.seconds, 95), "p95/peer")
	b.ReportMetric(float64(own.plans)/float64(own.count), "plans/deploy")
	b.ReportMetric(float64(own.applies)/float64(own.count), "applies/deploy")
	b.ReportMetric(float64(peer.plans)/float64(peer.count), "peer-plans/deploy")
}

// The peer is the runs of Terraform that the guard makes, one after the other, with nothing around them.
func BenchmarkGuardAgainstBareTerraform(b *testing.B) {
	for name, lay := range map[string]func(*rig.Sandbox) (refresh string){
		"a stack with a token": func(s *rig.Sandbox) string {
			s.GKEAuth(rig.Stack{})
			return "-refresh=true"
		},
		"a stack with no diff": func(s *rig.Sandbox) string {
			writeGardenConfig(s, "initRoot: .", "version: null", "autoApply: true")
			s.Write("main.tf", conformanceCode+"resource \"null_resource\" \"a\" {}\n")
			s.Init(rig.Terraform, ".").Apply()
			return "-refresh=false"
		},
	} {
		b.Run(name, func(b *testing.B) {
			s := rig.New(b)
			refresh, plan := lay(s), filepath.Join(s.Root, "plan")
			var own, peer samples
			for b.Loop() {
				for range 30 {
					own.run(b, s.Command("unwilt", "guard", "--env", "dev"))
					peer.run(b, s.Command("terraform", "plan", "-lock=false", "-input=false", refresh, "-out="+plan),
						s.Command("terraform", "show", "-json", plan))
				}
			}
			if calls := len(s.TerraformCalls()); calls != 4*len(own.seconds) {
				b.Fatalf("%d rounds took %d runs of Terraform, so the guard's are not the peer's", len(own.seconds), calls)
			}
			compareTimes(b, own, peer)
		})
	}
}
