// Poisson sensors send to a sink at the origin over ns-3's IEEE 802.15.4, by given routes.
// Reads "PERIOD SECONDS PAYLOAD RETRIES", then "X Y PARENT" for each sensor. The sink is node 0.
// Prints reports made and delivered, data frames sent, the median latency and CPU seconds.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <iostream>
#include <set>
#include <vector>

#include "ns3/core-module.h"
#include "ns3/lr-wpan-module.h"
#include "ns3/mobility-module.h"
#include "ns3/network-module.h"
#include "ns3/propagation-module.h"
#include "ns3/spectrum-module.h"
using namespace ns3;

struct Station { double x, y; int parent; Ptr<LrWpanMac> mac; std::set<uint32_t> taken; };
static std::vector<Station> stations(1);
static std::vector<double> made_at, latencies;
static long frames;
static unsigned payload, retries;
static Ptr<ExponentialRandomVariable> gaps;

static void Send(int node, uint32_t report) {
  McpsDataRequestParams request;
  request.m_srcAddrMode = request.m_dstAddrMode = SHORT_ADDR;
  request.m_dstPanId = 0;
  request.m_dstAddr = stations[stations[node].parent].mac->GetShortAddress();
  request.m_txOptions = retries ? TX_OPTION_ACK : TX_OPTION_NONE;
  std::vector<uint8_t> bytes(payload);
  memcpy(bytes.data(), &report, sizeof report);
  stations[node].mac->McpsDataRequest(request, Create<Packet>(bytes.data(), payload));
}

static void Report(int node) {
  made_at.push_back(Simulator::Now().GetSeconds());
  Send(node, made_at.size() - 1);
  Simulator::Schedule(Seconds(gaps->GetValue()), &Report, node);
}

static void Receive(int node, McpsDataIndicationParams, Ptr<Packet> packet) {
  uint32_t report;
  packet->CopyData(reinterpret_cast<uint8_t*>(&report), sizeof report);
  if (!stations[node].taken.insert(report).second) return;
  if (node) Send(node, report);
  else latencies.push_back(Simulator::Now().GetSeconds() - made_at[report]);
}

static void Begin(Ptr<const Packet> frame) { frames += frame->GetSize() > 5; }

int main() {
  double period, seconds;
  std::cin >> period >> seconds >> payload >> retries;
  for (Station s; std::cin >> s.x >> s.y >> s.parent;) stations.push_back(s);
  gaps = CreateObjectWithAttributes<ExponentialRandomVariable>("Mean", DoubleValue(period));
  auto channel = CreateObject<SingleModelSpectrumChannel>();
  channel->AddPropagationLossModel(CreateObject<LogDistancePropagationLossModel>());
  channel->SetPropagationDelayModel(CreateObject<ConstantSpeedPropagationDelayModel>());
  for (int node = 0; node < int(stations.size()); node++) {
    auto device = CreateObject<LrWpanNetDevice>();
    device->SetAddress(Mac16Address::Allocate());
    device->SetChannel(channel);
    CreateObject<Node>()->AddDevice(device);
    auto place = CreateObject<ConstantPositionMobilityModel>();
    place->SetPosition(Vector(stations[node].x, stations[node].y, 0));
    device->GetPhy()->SetMobility(place);
    device->GetPhy()->TraceConnectWithoutContext("PhyTxBegin", MakeCallback(&Begin));
    stations[node].mac = device->GetMac();
    stations[node].mac->SetMacMaxFrameRetries(retries);
    stations[node].mac->SetMcpsDataIndicationCallback(MakeBoundCallback(&Receive, node));
    if (node) Simulator::Schedule(Seconds(gaps->GetValue()), &Report, node);
  }
  const clock_t begun = clock();
  Simulator::Stop(Seconds(seconds));
  Simulator::Run();
  const double cpu = double(clock() - begun) / CLOCKS_PER_SEC;

  std::sort(latencies.begin(), latencies.end());
  const double median = latencies.empty() ? 0 : latencies[latencies.size() / 2];
  printf("%zu %zu %ld %f %f\n", made_at.size(), latencies.size(), frames, median, cpu);
  fflush(stdout);
  _Exit(0);
}
