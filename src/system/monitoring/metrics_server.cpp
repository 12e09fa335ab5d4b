// The only file that includes Boost. One thread serves every connection, and a second waits for
// readings, so that neither a slow client nor a slow GPU holds up the first.

#include <charconv>
#include <future>
#include <list>
#include <utility>

#include <cupola/core/text.hpp>

#include "core/access.hpp"
#include "core/failure.hpp"
#include "core/workers.hpp"
#include "system/monitoring/monitor.hpp"

#ifdef CUPOLA_HAS_BOOST

#define BOOST_BEAST_USE_STD_STRING_VIEW
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/span_body.hpp>
#include <boost/beast/http/write.hpp>

namespace cupola::detail {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

/// For a whole request, however it trickles in, and again for a whole response.
constexpr std::chrono::seconds kPatience{5};
constexpr std::uint32_t kLongestRequest = 8192;
constexpr std::size_t kMostConnections = 256;

std::pair<std::string, std::string> split_address(std::string_view address) {
  std::string_view host = address;
  std::string_view port = "9400";
  if (const auto colon = address.rfind(':'); colon != address.npos && !address.ends_with(']')) {
    host = address.substr(0, colon);
    port = address.substr(colon + 1);
  } else if (!address.empty() && address.find_first_not_of("0123456789") == address.npos) {
    host = "";
    port = address;
  }
  const bool is_bracketed = host.starts_with('[') && host.ends_with(']');
  std::uint16_t number = 0;
  const auto [end, problem] = std::from_chars(port.begin(), port.end(), number);
  if (problem != std::errc{} || end != port.end() ||
      (!is_bracketed && host.find(':') != host.npos)) {
    fail<ValueError>(
        "'{}' is not an address: write PORT, HOST:PORT or [IPV6]:PORT, with a port up "
        "to 65535",
        printable(address));
  }
  if (is_bracketed) host = host.substr(1, host.size() - 2);
  return {std::string{host.empty() ? "127.0.0.1" : host}, std::string{port}};
}

class Connection;

struct Server {
  explicit Server(std::shared_ptr<MonitorState> source) : monitor(std::move(source)) {}

  void listen(std::string_view address);
  void accept();

  std::shared_ptr<MonitorState> monitor;
  /// The one that has waited longest for its client is first.
  std::list<Connection*> connections;
  asio::io_context network;
  asio::io_context reader;
  tcp::acceptor acceptor{network};
  asio::steady_timer pause{network};
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Server& server, tcp::socket socket)
      : server_(server),
        place_(server.connections.insert(server.connections.end(), this)),
        socket_(std::move(socket)),
        timer_(server.network) {}
  Connection(const Connection&) = delete;
  ~Connection() { server_.connections.erase(place_); }

  void read_request() {
    round_.reset();
    parser_.emplace().header_limit(kLongestRequest);
    start_timer();
    http::async_read(socket_, buffer_, *parser_,
                     [self = shared_from_this()](ErrorCode error, auto) {
                       if (!error) self->answer();
                     });
  }

  void drop() {
    ErrorCode ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value): newer Boosts return nothing
    move_to_back();
  }

 private:
  void move_to_back() {
    server_.connections.splice(server_.connections.end(), server_.connections, place_);
  }

  void start_timer() {
    move_to_back();
    timer_.expires_after(kPatience);
    timer_.async_wait([weak = weak_from_this()](ErrorCode error) {
      if (const auto self = weak.lock(); self && !error) self->drop();
    });
  }

  void answer() {
    const auto& request = parser_->get();
    const std::string_view target{request.target().data(), request.target().size()};
    if (request.method() != http::verb::get && request.method() != http::verb::head) {
      return respond(http::status::method_not_allowed, "Only GET and HEAD are served.\n");
    }
    if (target.substr(0, target.find('?')) != "/metrics") {
      return respond(http::status::not_found, "The metrics are at /metrics.\n");
    }
    timer_.cancel();
    asio::post(server_.reader, [self = shared_from_this()]() mutable {
      try {
        self->round_ = self->server_.monitor->current();
      } catch (const std::exception& error) {
        warn(fmt::format("the metrics could not be read: {}", error.what()));
      }
      asio::io_context& network = self->server_.network;
      asio::post(network, [self = std::move(self)] {
        if (self->round_) return self->respond(http::status::ok, self->round_->metrics);
        self->respond(http::status::internal_server_error, "The metrics could not be read.\n");
      });
    });
  }

  void respond(http::status status, std::string_view body) {
    const auto& request = parser_->get();
    response_ = {status, request.version()};
    response_.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
    if (status == http::status::method_not_allowed) response_.set(http::field::allow, "GET, HEAD");
    response_.keep_alive(request.keep_alive());
    response_.content_length(body.size());
    if (request.method() != http::verb::head) response_.body() = {body.data(), body.size()};
    start_timer();
    http::async_write(socket_, response_, [self = shared_from_this()](ErrorCode error, auto) {
      if (!error && self->response_.keep_alive()) self->read_request();
    });
  }

  Server& server_;
  std::list<Connection*>::iterator place_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  boost::beast::flat_buffer buffer_{kLongestRequest};
  /// A request with a body fails to parse.
  std::optional<http::request_parser<http::empty_body>> parser_;
  /// Holds the text that the response points to.
  std::shared_ptr<const MonitorState::Round> round_;
  http::response<http::span_body<const char>> response_;
};

/// Asio leaves a socket open in the programs that this process starts.
template <class Socket>
void close_on_exec(Socket& socket) {
  fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC);
}

void Server::listen(std::string_view address) {
  const auto [host, port] = split_address(address);
  try {
    const tcp::endpoint place = tcp::resolver{network}.resolve(host, port).begin()->endpoint();
    acceptor.open(place.protocol());
    close_on_exec(acceptor);
    acceptor.set_option(tcp::acceptor::reuse_address{true});
    acceptor.bind(place);
    acceptor.listen();
  } catch (const boost::system::system_error& error) {
    fail<UnavailableError>("cannot listen on port {} of {}: {}", port, printable(host),
                           error.code().message());
  }
}

void Server::accept() {
  acceptor.async_accept([this](ErrorCode error, tcp::socket socket) {
    if (error) {  // Out of descriptors, most likely, which trying again at once would not cure.
      pause.expires_after(std::chrono::milliseconds{100});
      return pause.async_wait([this](ErrorCode) { accept(); });
    }
    accept();
    close_on_exec(socket);
    socket.set_option(tcp::no_delay{true}, error);  // NOLINT(bugprone-unused-return-value)
    if (connections.size() >= kMostConnections) connections.front()->drop();
    std::make_shared<Connection>(*this, std::move(socket))->read_request();
  });
}

/// The future is ready once the thread has left the context.
std::future<void> run_in_background(const char* name, asio::io_context& context) {
  const auto finished = std::make_shared<std::promise<void>>();
  std::future<void> future = finished->get_future();
  start_background_thread(name, [&context, finished] {
    for (const auto work = asio::make_work_guard(context); !context.stopped();) {
      try {
        context.run();
      } catch (const std::exception& error) {
        warn(fmt::format("a request for metrics failed: {}", error.what()));
      }
    }
    finished->set_value();
  });
  return future;
}

}  // namespace

class MetricsServerState {
 public:
  static constexpr const char* kKind = "the metrics server";

  MetricsServerState(std::shared_ptr<MonitorState> monitor, std::string_view address)
      : server_(std::make_unique<Server>(std::move(monitor))) {
    server_->listen(address);
    const tcp::endpoint place = server_->acceptor.local_endpoint();
    const std::string host = place.address().to_string();
    url = fmt::format("http://{}:{}/metrics", place.address().is_v6() ? '[' + host + ']' : host,
                      place.port());
    server_->accept();
    threads_ = {run_in_background("cupola-http", server_->network),
                run_in_background("cupola-metrics", server_->reader)};
  }
  MetricsServerState(const MetricsServerState&) = delete;

  ~MetricsServerState() {
    if (owner_ != getpid()) {  // Closing would change the epoll set that the parent shares.
      std::ignore = server_.release();
      return;
    }
    server_->network.stop();
    server_->reader.stop();
    for (const std::future<void>& thread : threads_) thread.wait();
  }

  std::string url;

 private:
  const pid_t owner_ = getpid();
  std::unique_ptr<Server> server_;
  std::array<std::future<void>, 2> threads_;
};

}  // namespace cupola::detail

#else

class cupola::detail::MetricsServerState {
 public:
  static constexpr const char* kKind = "the metrics server";

  MetricsServerState(const std::shared_ptr<MonitorState>&, std::string_view) {
    fail<UnavailableError>(
        "this build of Cupola has no HTTP server. Install Boost's headers (libboost-dev) and "
        "build it again, or write a file for node_exporter with `cupola metrics -o`");
  }

  std::string url;
};

#endif

namespace cupola::system {

MetricsServer::MetricsServer(const Monitor& monitor, std::string_view address)
    : Handle(
          std::make_shared<detail::MetricsServerState>(detail::Access::share(monitor), address)) {}

std::string MetricsServer::url() const { return detail::state_of(*this).url; }

}  // namespace cupola::system
